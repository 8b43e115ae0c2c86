"""The public operators. Each is made of others, so PyTorch derives its shapes and gradients, and can take it apart."""

from __future__ import annotations

import math
from typing import Any

import torch

from ..core.errors import ArgumentError
from . import kernels, standard
from .registration import composite

_DENSE = "Tensor x, int dim=-1, float beta=1.0"
_GROUPED = "Tensor src, Tensor index, int dim=-1, SymInt? dim_size=None"


@composite(_DENSE)
def softmax(x: Any, dim: int = -1, beta: float = 1.0) -> Any:
    return _dense(x, dim, beta, log=False)


@composite(_DENSE)
def log_softmax(x: Any, dim: int = -1, beta: float = 1.0) -> Any:
    return _dense(x, dim, beta, log=True)


@composite(_GROUPED, waits=True)
def scatter_softmax(src: Any, index: Any, dim: int = -1, dim_size: Any = None) -> Any:
    return _steps().scatter_softmax(_widened(src), index, _from_front(dim, src), dim_size, False).to(src.dtype)


@composite(f"{_GROUPED}, float eps=1e-12", waits=True)
def scatter_log_softmax(src: Any, index: Any, dim: int = -1, dim_size: Any = None, eps: float = 1e-12) -> Any:
    steps, wide, dim = _steps(), _widened(src), _from_front(dim, src)
    result = steps.scatter_softmax(wide, index, dim, dim_size, True)
    if _shows(eps, wide):
        largest = standard.reduce_members(result, steps.small_ids(index, src, dim).expand_as(src), dim, "amax")
        result = result - torch.log1p(eps * largest.exp())
    return result.to(src.dtype)


@composite(f"{_GROUPED}, float eps=1e-12, Tensor? initial=None", waits=True)
def scatter_logsumexp(
    src: Any, index: Any, dim: int = -1, dim_size: Any = None, eps: float = 1e-12, initial: Any = None
) -> Any:
    wide, dim = _widened(src), _from_front(dim, src)
    result = _steps().scatter_logsumexp(wide, index, dim, dim_size if initial is None else initial.shape[dim])
    if _shows(eps, wide):
        largest = torch.full_like(result, -math.inf).scatter_reduce(
            dim, standard.expanded(index, src, dim), wide, "amax"
        )
        result = _add_logs(result, largest + math.log(eps))
    if initial is None:
        return result.masked_fill(result == -math.inf, 0.0).to(src.dtype)
    if initial.shape != result.shape:
        raise ArgumentError(f"out has shape {tuple(initial.shape)}, but the result has shape {tuple(result.shape)}")
    return _add_logs(result, initial.to(result.dtype, copy=True))


def _dense(x: Any, dim: int, beta: float, log: bool) -> Any:
    if x.ndim == 0:
        return _dense(x[None], dim, beta, log)[0]
    return _steps().softmax(_widened(x), dim, beta, log).to(x.dtype)


def _steps() -> Any:
    """A custom operator has no ONNX form, and no forward-mode derivative."""
    return standard if torch.onnx.is_in_onnx_export() or kernels.is_in_forward_mode() else kernels


def _from_front(dim: int, src: Any) -> int:
    return dim + src.ndim if dim < 0 else dim


def _widened(x: Any) -> Any:
    """As float32 or float64, so that what follows rounds to a narrower type only once."""
    return x if x.dtype == torch.float64 else x.float()


def _shows(eps: float, src: Any) -> bool:
    """Whether `eps` changes a sum of 1 in the type of `src`, as it must to have an effect in torch_scatter."""
    return bool(eps > torch.finfo(src.dtype).eps / 2)


def _add_logs(a: Any, b: Any) -> Any:
    """`logaddexp`, without its NaN gradient where both are -inf. The older ONNX exporter lacks it."""
    neither = (a == -math.inf) & (b == -math.inf)
    b = b.masked_fill(neither, 0.0)
    if torch.onnx.is_in_onnx_export():
        summed = torch.maximum(a, b) + (-(a - b).masked_fill(a == b, 0.0).abs()).exp().log1p()
    else:
        summed = torch.logaddexp(a, b)
    return summed.masked_fill(neither, -math.inf)
