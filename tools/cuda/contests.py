"""The jobs of the GPU benchmark: for each, its tensors, our call and PyTorch's."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import edgesoftmax as es

SHORT_WIDTHS = (8, 10, 32, 64)
WIDTHS = (128, 197, 256, 512, 1000, 1024, 2048, 4096, 8192, 16384, 32000, 32768, 50257, 65536, 131072, 262144)
FLOATS = ("float32", "float16", "bfloat16")
COMPILED_TYPES = ("float32", "bfloat16")  # each shape takes seconds to compile
INPUT_SCALE = 0.1
MEAN_GROUP = 16

Call = Callable[[], Any]


@dataclass(frozen=True)
class Job:
    op: str
    dtype: str
    row_shape: tuple[int, ...]  # all but the batch
    axis: int = -1
    form: str = ""  # "causal", "bias" or "host"; for groups, "sorted", "shuffled", "hub" or "unbound"
    k: int = 0
    batch: int = 0  # by default, as large as the tensors' size allows

    @property
    def is_plain(self) -> bool:
        return self.op in ("softmax", "log_softmax") and len(self.row_shape) == 1 and not (self.form or self.batch)

    @property
    def is_grouped(self) -> bool:
        return self.op.startswith(("scatter", "segment"))

    def __str__(self) -> str:
        return f"{'x'.join(map(str, (self.batch or 'n', *self.row_shape)))} {self.form}{f'k={self.k}' * bool(self.k)}"


def jobs(widths: Sequence[int]) -> Iterator[Job]:
    for dtype in (*FLOATS, "int8"):
        for op in ("softmax", "log_softmax"):
            yield from (Job(op, dtype, (width,)) for width in widths)
            yield from (Job(op, dtype, (width,), batch=batch) for batch, width in [(1, 151936), (8, 1 << 20)])
        yield from (Job("softmax", dtype, (1024, 1024), form=form) for form in ("causal", "bias"))
        yield from (Job("softmax", dtype, shape, axis=1) for shape in [(21, 65536), (1000, 1024)])
    for dtype in FLOATS:
        for op in ("logsumexp", "cross_entropy", "softmax_grad", "log_softmax_grad"):
            yield from (Job(op, dtype, (width,)) for width in (10, 1000, 32000))
            yield Job(op, dtype, (21, 65536), axis=1)
            yield Job(op, dtype, (151936,), batch=4)
        yield from (Job("top_k", dtype, (width,), k=k) for width, k in [(64, 8), (1000, 5), (32000, 50), (32000, 1024)])
        yield Job("top_k", dtype, (21, 65536), axis=1, k=1)
        yield Job("top_k", dtype, (151936,), k=50, batch=1)
        for heads in (1, 8):
            yield Job("segment_softmax", dtype, (heads,), 0, "sorted")
            yield from (Job("scatter_softmax", dtype, (heads,), 0, form) for form in ("sorted", "shuffled", "unbound"))
            yield from (
                Job(op, dtype, (heads,), 0, "shuffled") for op in ("scatter_log_softmax", "scatter_softmax_grad")
            )
    yield Job("scatter_softmax", "float32", (1,), 0, "hub")


def calls_for(job: Job, tensor_bytes: int, device: str, compiles: bool = False) -> tuple[str, dict[str, Call]]:
    """Our kernel's name, and the calls of "ours", "copy" and the peers, which have been seen to agree."""
    import torch

    dtype = getattr(torch, job.dtype)
    budget = tensor_bytes // 4 if job.is_grouped else tensor_bytes  # an index is larger than its values
    shape = (job.batch or max(1, budget // (math.prod(job.row_shape) * dtype.itemsize)), *job.row_shape)
    if dtype.is_floating_point:
        x = torch.randn(shape, dtype=dtype, device=device).mul_(3)
    else:
        x = torch.randint(-128, 128, shape, dtype=dtype, device=device)
    kernel, ours, peer = (_grouped if job.is_grouped else _dense)(job, x)
    copy = torch.empty_like(x)
    calls = {"ours": ours, "copy": lambda: copy.copy_(x)}

    result = ours()
    if isinstance(result, es.QTensor):
        steps = (peer(x[-1:].double() * INPUT_SCALE) / result.scale + result.zero_point).clamp(-128, 127)
        torch.testing.assert_close(torch.from_dlpack(result.data)[-1:].double(), steps, rtol=0, atol=0.51)
        return kernel, calls
    # Loosely, since PyTorch rounds each step to the type. The tests hold ours to the contract.
    got, expected = torch.from_dlpack(result[0] if job.k else result)[-8:].float(), peer(x)[-8:].float()
    torch.testing.assert_close(got, expected, rtol=0.1, atol=0.1 * float(expected.abs().max()))
    calls["torch"] = lambda: peer(x)
    if compiles and job.op == "softmax" and job.dtype in COMPILED_TYPES:
        torch.compiler.reset()
        compiled = torch.compile(peer, dynamic=False)
        calls["compiled"] = lambda: compiled(x)
    return kernel, calls


def _dense(job: Job, x: Any) -> tuple[str, Call, Callable[[Any], Any]]:
    import torch

    axis, reals = job.axis % x.ndim, x.dtype if x.is_floating_point() else torch.float32
    values: list[Any] = [x if x.is_floating_point() else es.QTensor(x, INPUT_SCALE)]
    mask = torch.ones(job.row_shape, dtype=torch.bool, device=x.device).tril() if job.form == "causal" else None
    bias = torch.randn(job.row_shape, dtype=reals, device=x.device) if job.form == "bias" else None
    hidden, forward = None if mask is None else ~mask, None
    if job.op == "cross_entropy":
        values.append(torch.randint(x.shape[axis], x.select(axis, 0).shape, device=x.device))
    elif job.op.endswith("_grad"):
        values.insert(0, torch.randn_like(x))
        forward = getattr(torch, job.op.removesuffix("_grad"))(x, axis)  # autograd keeps it

    def peer(x: Any) -> Any:
        if forward is not None:
            return getattr(torch, f"_{job.op.removesuffix('_grad')}_backward_data")(values[0], forward, axis, x.dtype)
        if job.op == "cross_entropy":
            return torch.nn.functional.cross_entropy(x, values[1], reduction="none")
        if job.op == "top_k":
            return x.softmax(axis).topk(job.k, axis).values
        z = x if bias is None else x + bias
        return getattr(torch, job.op)(z if hidden is None else z.masked_fill(hidden, -math.inf), axis)

    options = {"k": job.k} if job.k else {} if bias is None else {"bias": bias}
    plan = es.plan(getattr(es, job.op), *values, axis=axis, **options)
    return plan.kernel, plan.bind(*values, mask=mask, bias=bias), peer


def _grouped(job: Job, x: Any) -> tuple[str, Call, Callable[[Any], Any]]:
    import torch

    count = max(1, len(x) // MEAN_GROUP)
    index = torch.randint(count, (len(x),), device=x.device)
    if job.form == "hub":
        index[::2] = 0
    if job.form == "sorted":
        index = index.sort().values
    ids = index[:, None].expand_as(x)

    def over_groups(values: Any, how: str) -> Any:
        table = values.new_full((count, *job.row_shape), -math.inf if how == "amax" else 0)
        table = table.scatter_reduce_(0, ids, values, how) if how == "amax" else table.scatter_add_(0, ids, values)
        return table.index_select(0, index)

    def recipe(x: Any) -> Any:
        shifted = x - over_groups(x, "amax")
        terms = shifted.exp()
        return shifted - over_groups(terms, "sum").log() if "log" in job.op else terms / over_groups(terms, "sum")

    values, peer = [x], recipe
    if job.op.endswith("_grad"):
        dy, forward = torch.randn_like(x), recipe(x)
        values, peer = [dy, x], lambda x: forward * (dy - over_groups(dy * forward, "sum"))
    function, groups = getattr(es, job.op), index
    if job.op.startswith("segment"):
        groups = torch.searchsorted(index, torch.arange(count + 1, device=x.device))
    plan = es.plan(function, *values, groups, 0)
    return plan.kernel, (lambda: function(*values, groups, 0)) if job.form == "unbound" else plan.bind(*values), peer
