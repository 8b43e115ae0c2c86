"""Softmax for CPU and CUDA tensors, dense and as in torch_scatter, as PyTorch operators.

Nothing is compiled against PyTorch. Replace `from torch_scatter import scatter_softmax` with
`from edgesoftmax.torch import scatter_softmax`.
"""

from __future__ import annotations

import math
import numbers
from typing import TYPE_CHECKING, Any

from ..core.arguments import MAX_BETA, MIN_BETA, as_axis, as_beta
from ..core.errors import ArgumentError, BackendError
from ..core.groups import as_group_count
from ..support.extras import import_extra

if TYPE_CHECKING:
    import torch
else:
    torch = import_extra("torch", "torch", "edgesoftmax.torch")

from . import operators
from .registration import HAS_OPERATORS, registered

__all__ = ["log_softmax", "scatter_log_softmax", "scatter_logsumexp", "scatter_softmax", "softmax"]


def softmax(x: torch.Tensor, dim: int = -1, *, beta: float = 1.0) -> torch.Tensor:
    """`softmax(beta * x)` along `dim`. An entry of -inf stays excluded, whatever `beta` is."""
    return _operators().softmax(x, *_dense_arguments(x, dim, beta))


def log_softmax(x: torch.Tensor, dim: int = -1, *, beta: float = 1.0) -> torch.Tensor:
    """The logarithm of `softmax`."""
    return _operators().log_softmax(x, *_dense_arguments(x, dim, beta))


def scatter_softmax(src: torch.Tensor, index: torch.Tensor, dim: int = -1, dim_size: int | None = None) -> torch.Tensor:
    """Softmax over the entries along `dim` that share a value of `index`."""
    return _operators().scatter_softmax(src, index, *_group_arguments(src, index, dim, dim_size))


def scatter_log_softmax(
    src: torch.Tensor, index: torch.Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> torch.Tensor:
    """Log-softmax over the groups of `scatter_softmax`, with `eps` added to each sum. A group of -inf stays -inf."""
    return _operators().scatter_log_softmax(src, index, *_group_arguments(src, index, dim, dim_size), _as_eps(eps))


def scatter_logsumexp(
    src: torch.Tensor,
    index: torch.Tensor,
    dim: int = -1,
    out: torch.Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> torch.Tensor:
    """The logsumexp of each group of `scatter_softmax`, or 0 where there is nothing to sum.

    What `out` holds joins each group as one more member, and the result replaces it.
    """
    axis, count = _group_arguments(src, index, dim, dim_size if out is None else None)
    if out is None and _is_lost_by_trace(dim_size):  # a tensor's shape carries it
        nothing = src.new_full((*src.shape[:axis], dim_size, *src.shape[axis + 1 :]), -math.inf)
        sums = _operators().scatter_logsumexp(src, index, axis, None, _as_eps(eps), nothing)
        return sums.masked_fill(sums == -math.inf, 0.0).to(src.dtype)
    if out is None:
        return _operators().scatter_logsumexp(src, index, axis, count, _as_eps(eps), None)
    _check_tensor(out, "out", floats=True)
    if out.ndim != src.ndim:
        raise ArgumentError(f"out has shape {tuple(out.shape)}; give it the rank of src, {src.ndim}")
    return out.copy_(_operators().scatter_logsumexp(src, index, axis, None, _as_eps(eps), out))


def _operators() -> Any:
    """The older ONNX exporter traces, and a trace does not look inside an operator."""
    return operators if _is_traced_for_onnx() else registered


def _is_traced_for_onnx() -> bool:
    return bool(torch.jit.is_tracing() and torch.onnx.is_in_onnx_export())


def _dense_arguments(x: Any, dim: Any, beta: Any) -> tuple[int, float]:
    _check_tensor(x, "x", floats=True)
    if torch.is_tensor(beta) and (beta.requires_grad or torch.jit.is_tracing()):
        raise ArgumentError("beta is a tensor, but it is taken as a constant; multiply x by it instead")
    is_plain = isinstance(beta, float) and MIN_BETA <= beta <= MAX_BETA  # a compiler may hold it as a symbol
    return as_axis(dim, max(x.ndim, 1), "dim"), beta if is_plain else as_beta(beta)


def _group_arguments(src: Any, index: Any, dim: Any, dim_size: Any) -> tuple[int, Any]:
    _check_tensor(src, "src", floats=True)
    _check_tensor(index, "index", floats=False)
    if index.device != src.device:
        raise ArgumentError(f"index is on {index.device}, but src is on {src.device}; move one of them")
    return as_axis(dim, src.ndim, "dim"), _group_count(dim_size)


def _group_count(dim_size: Any) -> Any:
    """A size that a compiler or an exporter follows must not turn into a number. The kernel checks it."""
    if dim_size is None or _is_lost_by_trace(dim_size):
        return None
    if HAS_OPERATORS and torch.compiler.is_compiling():
        return dim_size.item() if torch.is_tensor(dim_size) else dim_size
    return dim_size if _is_traced_for_onnx() or isinstance(dim_size, torch.SymInt) else as_group_count(dim_size)


def _is_lost_by_trace(size: Any) -> bool:
    """In a trace a size is a tensor, but an operator would record the number that it holds this once."""
    return bool(torch.is_tensor(size) and torch.jit.is_tracing() and not torch.onnx.is_in_onnx_export())


def _check_tensor(tensor: Any, name: str, floats: bool) -> None:
    if not torch.is_tensor(tensor):
        raise ArgumentError(f"{name} is a {type(tensor).__name__}; pass a torch.Tensor")
    if tensor.device.type not in ("cpu", "cuda"):
        raise BackendError(
            f"{name} is on {tensor.device}, but these operators run on the CPU or CUDA; pass {name}.cpu()"
        )
    if tensor.layout != torch.strided:
        raise ArgumentError(f"{name} has the layout {tensor.layout}; pass a dense tensor")
    if tensor.is_floating_point() != floats:
        raise ArgumentError(f"{name} is {tensor.dtype}; pass {'a floating point' if floats else 'an integer'} tensor")


def _as_eps(eps: Any) -> float:
    if not isinstance(eps, numbers.Real) or not 0 <= float(eps) < math.inf:
        raise ArgumentError(f"eps must be a finite number that is not negative, not {eps!r}")
    return float(eps)
