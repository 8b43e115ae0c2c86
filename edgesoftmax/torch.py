"""torch_scatter's softmax functions, with autograd, for CPU tensors. Nothing is compiled against PyTorch.

Replace `from torch_scatter import scatter_softmax` with `from edgesoftmax.torch import scatter_softmax`.
"""

from __future__ import annotations

import math
import numbers
from typing import TYPE_CHECKING, Any

from .core.arguments import MAX_THREADS, as_axis
from .core.errors import ArgumentError, BackendError
from .core.extras import import_extra
from .ops import scatter

if TYPE_CHECKING:
    import torch
else:
    torch = import_extra("torch", "torch", "edgesoftmax.torch")

__all__ = ["scatter_log_softmax", "scatter_logsumexp", "scatter_softmax"]


def scatter_softmax(src: torch.Tensor, index: torch.Tensor, dim: int = -1, dim_size: int | None = None) -> torch.Tensor:
    """Softmax over the entries along `dim` that share a value of `index`."""
    return _Softmax.apply(_widened(src, index), index, dim, dim_size, False).to(src.dtype)


def scatter_log_softmax(
    src: torch.Tensor, index: torch.Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> torch.Tensor:
    """Log-softmax over the groups of `scatter_softmax`, with `eps` added to each sum. A group of -inf stays -inf."""
    wide = _widened(src, index)
    result = _log_softmax(wide, index, dim, dim_size, eps)
    if result.detach().sum().isnan():
        # Start again without such groups, since their NaN would reach the gradient through any mask.
        excluded = _of_members(_largest(wide.detach(), index, dim), wide, index, dim) == -math.inf
        result = torch.where(excluded, wide, _log_softmax(wide.masked_fill(excluded, 0.0), index, dim, dim_size, eps))
    return result.to(src.dtype)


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
    wide = _widened(src, index)
    if out is not None:
        _check_tensor(out, "out", floats=True)
        if out.ndim != src.ndim:
            raise ArgumentError(f"out has shape {tuple(out.shape)}; give it the rank of src, {src.ndim}")
        dim_size = out.shape[as_axis(dim, src.ndim, "dim")]
    result = _LogSumExp.apply(wide, index, dim, dim_size)
    if _shows(eps, wide):
        result = _add_logs(result, _largest(wide, index, dim, result.shape[dim]) + math.log(eps))
    if out is None:
        return result.masked_fill(result == -math.inf, 0.0).to(src.dtype)
    if out.shape != result.shape:
        raise ArgumentError(f"out has shape {tuple(out.shape)}, but the result has shape {tuple(result.shape)}")
    return out.copy_(_add_logs(result, out.to(result.dtype, copy=True)))


class _Softmax(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, src: Any, index: Any, dim: int, dim_size: int | None, log: bool) -> Any:
        context.save_for_backward(src, index)
        context.dim, context.log = dim, log
        return _native(scatter.scatter_log_softmax if log else scatter.scatter_softmax, src, index, dim, dim_size)

    @staticmethod
    def backward(context: Any, dy: Any) -> Any:
        (src, index), dim = context.saved_tensors, context.dim
        if torch.is_grad_enabled():  # create_graph: the gradient must be differentiable in turn
            p = _Softmax.apply(src, index, dim, None, False)
            weighted = dy if context.log else dy * p
            dx = weighted - p * _of_members(_reduce(weighted, index, dim, "sum"), src, index, dim)
        else:
            gradient = scatter.scatter_log_softmax_grad if context.log else scatter.scatter_softmax_grad
            dx = _native(gradient, dy, src, index, dim)
        return dx, None, None, None, None


class _LogSumExp(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, src: Any, index: Any, dim: int, dim_size: int | None) -> Any:
        context.save_for_backward(src, index)
        context.dim = dim
        return _native(scatter.scatter_logsumexp, src, index, dim, dim_size)

    @staticmethod
    def backward(context: Any, dy: Any) -> Any:
        (src, index), dim = context.saved_tensors, context.dim
        # A group of -inf alone has no softmax, but its result is the constant 0.
        p = _Softmax.apply(src, index, dim, None, False).masked_fill(src == -math.inf, 0.0)
        return p * _of_members(dy, src, index, dim), None, None, None


def _log_softmax(src: Any, index: Any, dim: int, dim_size: int | None, eps: float) -> Any:
    result = _Softmax.apply(src, index, dim, dim_size, True)
    if not _shows(eps, src):
        return result
    return result - torch.log1p(eps * _of_members(_largest(result, index, dim), result, index, dim).exp())


def _native(function: Any, *arguments: Any) -> Any:
    arrays = [each.detach().resolve_neg().numpy() if torch.is_tensor(each) else each for each in arguments]
    return torch.from_numpy(function(*arrays, threads=min(torch.get_num_threads(), MAX_THREADS)))


def _widened(src: Any, index: Any) -> Any:
    """`src` as float32 or float64, so that what follows rounds to a narrower type only once."""
    _check_tensor(src, "src", floats=True)
    _check_tensor(index, "index", floats=False)
    return src if src.dtype == torch.float64 else src.float()


def _check_tensor(tensor: Any, name: str, floats: bool) -> None:
    if not torch.is_tensor(tensor):
        raise ArgumentError(f"{name} is a {type(tensor).__name__}; pass a torch.Tensor")
    if tensor.device.type != "cpu":
        raise BackendError(f"{name} is on {tensor.device}, but grouped operations run on the host; pass {name}.cpu()")
    if tensor.layout != torch.strided:
        raise ArgumentError(f"{name} has the layout {tensor.layout}; pass a dense tensor")
    if tensor.is_floating_point() != floats:
        raise ArgumentError(f"{name} is {tensor.dtype}; pass {'a floating point' if floats else 'an integer'} tensor")


def _shows(eps: float, src: Any) -> bool:
    """Whether `eps` changes a sum of 1 in the type of `src`, as it must to have an effect in torch_scatter."""
    if not isinstance(eps, numbers.Real) or not 0 <= float(eps) < math.inf:
        raise ArgumentError(f"eps must be a finite number that is not negative, not {eps!r}")
    return bool(eps > torch.finfo(src.dtype).eps / 2)


def _add_logs(a: Any, b: Any) -> Any:
    """`logaddexp`, without its NaN gradient where both are -inf."""
    neither = (a == -math.inf) & (b == -math.inf)
    return torch.logaddexp(a, b.masked_fill(neither, 0.0)).masked_fill(neither, -math.inf)


def _expanded(index: Any, src: Any, dim: int) -> Any:
    leading = dim % src.ndim if index.ndim == 1 else 0
    return index.long()[(None,) * leading + (...,) + (None,) * (src.ndim - leading - index.ndim)].expand_as(src)


def _of_members(per_group: Any, src: Any, index: Any, dim: int) -> Any:
    return per_group.gather(dim, _expanded(index, src, dim))


def _largest(src: Any, index: Any, dim: int, groups: int | None = None) -> Any:
    return _reduce(src, index, dim, "amax", groups)


def _reduce(src: Any, index: Any, dim: int, how: str, groups: int | None = None) -> Any:
    shape = list(src.shape)
    shape[dim] = groups if groups is not None else int(index.long().max()) + 1 if index.numel() else 0
    return src.new_full(shape, 0.0 if how == "sum" else -math.inf).scatter_reduce(
        dim, _expanded(index, src, dim), src, how
    )
