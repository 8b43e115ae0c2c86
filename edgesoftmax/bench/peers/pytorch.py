"""PyTorch, writing into tensors made beforehand wherever it can."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from ...core.arrays import HostArray
from ...core.qtensor import QTensor
from ..problems import NORM_EPSILON, Attention, Call, Dense, Linear, Norm, Scatter, Sparse, float32_parameters, stored

VERSION = str(torch.__version__)


def solve(problem: Dense | Scatter | Sparse | Linear | Norm) -> Call | None:
    torch.set_num_threads(1)
    if isinstance(problem, Linear):
        return None
    if isinstance(problem, Norm):
        return _norm(problem)
    if isinstance(problem, Dense):
        return _dense(problem)
    return _scatter(problem) if isinstance(problem, Scatter) else _sparse(problem)


def attention_forms(problem: Attention) -> list[Call]:
    if problem.dtype != "float32":
        return []
    torch.set_num_threads(1)
    q, k, v = map(_tensor, problem.floats())
    attend = torch.nn.functional.scaled_dot_product_attention
    forms = [Call(lambda: attend(q, k, v, is_causal=problem.causal, enable_gqa=problem.one_query))]
    if problem.one_query:  # the heads that share keys, as the tokens of one head
        tokens = q.view(1, k.shape[1], -1, q.shape[-1])
        forms.append(Call(lambda: attend(tokens, k, v)))
    return forms


def one_shot(problem: Dense) -> Call:
    torch.set_num_threads(1)
    x = _tensor(stored(problem.values()))
    if k := problem.k:
        return Call(lambda: torch.topk(torch.softmax(x, -1), k), lambda result: result[0].numpy())
    return Call(lambda: torch.softmax(x, -1))


def softmax_of_each(arrays: Sequence[HostArray]) -> Call:
    torch.set_num_threads(1)
    tensors = list(map(_tensor, arrays))
    return Call(lambda: [torch.softmax(x, -1) for x in tensors][-1])


def _dense(problem: Dense) -> Call | None:
    if problem.result_info().scale is not None:
        return None
    values, mask, k = problem.values(), problem.mask(), problem.k
    x = _tensor(stored(values))
    y = torch.empty(x.shape, dtype=getattr(torch, problem.result_info().dtype.name))
    normalise = partial(torch.log_softmax if problem.log else torch.softmax, dim=problem.axis, out=y)
    if isinstance(values, QTensor) and values.channel_axis is not None:
        reals, (scales, zero_points) = torch.empty_like(y), map(_tensor, float32_parameters(values))
        return Call(lambda: normalise(reals.copy_(x).sub_(zero_points).mul_(scales)))
    if isinstance(values, QTensor):
        reals, scale = torch.empty_like(y), values.scale
        return Call(lambda: normalise(reals.copy_(x).mul_(scale)))  # the zero point cancels
    if problem.loss:  # quicker than `cross_entropy` itself, which allocates its log-probabilities
        rows, targets = y.view(-1, y.shape[-1]), _tensor(problem.targets()).view(-1)
        loss = partial(torch.nn.functional.nll_loss, target=targets, reduction="none")
        return Call(lambda: loss(torch.log_softmax(x.view_as(rows), -1, out=rows)))
    if problem.biased:
        summed, bias = torch.empty_like(x), _tensor(problem.bias())
        return Call(lambda: normalise(torch.add(x, bias, out=summed)))
    if mask is not None:  # `where` does the work of `masked_fill` in less time
        filled, kept, excluded = torch.empty_like(x), _tensor(mask), torch.tensor(-math.inf)
        return Call(lambda: normalise(torch.where(kept, x, excluded, out=filled)))
    if k:
        best = tuple(torch.topk(x, k))
        return Call(lambda: torch.topk(normalise(x), k, out=best), lambda result: result[0].numpy())
    return Call(partial(normalise, x), lambda result: result.double().numpy())


def _norm(problem: Norm) -> Call | None:
    """Neither function takes `out`."""
    function = getattr(torch, "rms_norm" if problem.rms else "layer_norm", None)  # rms_norm came with PyTorch 2.4
    x, parameters = _tensor(problem.values()), map(_tensor, problem.parameters().values())
    return function and Call(partial(function, x, problem.shape[-1:], *parameters, NORM_EPSILON))


def _scatter(problem: Scatter) -> Call:
    src, index = _tensor(problem.values()), _tensor(problem.index())
    per_group = torch.empty(problem.groups, *src.shape[1:])
    if problem.prepared:  # we organise the index beforehand, so it may too: one place for each value is quicker
        places = torch.arange(per_group.numel()).view_as(per_group)
        src, index, per_group = src.view(-1), places[index].view(-1), per_group.view(-1)
    wide_index = index.view(-1, *[1] * (src.ndim - 1)).expand_as(src)
    gathered, y = torch.empty_like(src), torch.empty_like(src)

    def run() -> Any:
        per_group.fill_(-math.inf).scatter_reduce_(0, wide_index, src, "amax")
        torch.sub(src, torch.index_select(per_group, 0, index, out=gathered), out=y).exp_()
        per_group.zero_().scatter_add_(0, wide_index, y)
        return y.div_(torch.index_select(per_group, 0, index, out=gathered))

    return Call(run)


def _sparse(problem: Sparse) -> Call:
    """COO for either layout: `torch.sparse.softmax` takes no other."""
    indices, values = map(_tensor, problem.entries())
    matrix = torch.sparse_coo_tensor(indices, values, (problem.side,) * 2, check_invariants=True).coalesce()
    return Call(lambda: torch.sparse.softmax(matrix, 1), lambda result: result.coalesce().values().numpy())


def _tensor(array: HostArray) -> Any:
    """A copy in PyTorch's own aligned memory."""
    if array.dtype.name == "bfloat16":
        return torch.tensor(array.astype("float32")).bfloat16()
    return torch.tensor(array)
