"""The private operators, each one call of ours on float32 or float64, with their shapes and derivatives."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad

from ..core.arguments import MAX_THREADS
from ..ops import dense, scatter
from ..runtime.planning import plan
from . import standard
from .registration import derivative_of, kernel, registered


def softmax(x: Any, dim: int, beta: float, log: bool) -> Any:
    return registered._softmax(x, dim, beta, log)


def scatter_softmax(src: Any, index: Any, dim: int, dim_size: Any, log: bool) -> Any:
    """With `log`, a group of -inf alone stays as it is."""
    return registered._scatter_softmax(src, index, dim, dim_size, log)


def scatter_logsumexp(src: Any, index: Any, dim: int, dim_size: Any) -> Any:
    return registered._scatter_logsumexp(src, index, dim, dim_size)


def small_ids(index: Any, src: Any, dim: int) -> Any:
    return registered._small_ids(standard.aligned(index, src, dim), dim, src.shape[dim])


def is_in_forward_mode() -> bool:
    """PyTorch would take a kernel's tangent for 0. A tensor shows only the innermost level's, so none is asked."""
    return bool(forward_ad._current_level >= 0)


def _is_differentiated_again() -> bool:
    """Whether a gradient needs derivatives of its own: for `create_graph`, or for a cotangent that has a tangent."""
    return bool(torch.is_grad_enabled() or is_in_forward_mode())


def _call(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    x, plain = arguments[0], [each.detach().resolve_neg() if torch.is_tensor(each) else each for each in arguments]
    if x.is_cuda:
        with torch.cuda.device(x.device):  # the result is in PyTorch's own memory
            made = plan(function, *plain, **options)
            return made(*plain[: len(made.inputs)], out=x.new_empty(made.outputs[0].shape))
    arrays = [each.numpy() if torch.is_tensor(each) else each for each in plain]
    return torch.from_numpy(function(*arrays, **options, threads=min(torch.get_num_threads(), MAX_THREADS)))


@kernel("Tensor x, int dim, float beta, bool log")
def _softmax(x: Any, dim: int, beta: float, log: bool) -> Any:
    return _call(dense.log_softmax if log else dense.softmax, x, dim, beta=beta)


@kernel("Tensor dy, Tensor x, int dim, float beta, bool log")
def _softmax_grad(dy: Any, x: Any, dim: int, beta: float, log: bool) -> Any:
    return _call(dense.log_softmax_grad if log else dense.softmax_grad, dy, x, dim, beta=beta)


@derivative_of("_softmax", tensors=1)
def _softmax_derivative(dy: Any, x: Any, dim: int, beta: float, log: bool) -> Any:
    if not _is_differentiated_again():
        return registered._softmax_grad(dy, x, dim, beta, log)
    p = softmax(x, dim, beta, False)
    weighted = dy if log else dy * p
    return beta * (weighted - p * weighted.sum(dim, keepdim=True))


@kernel("Tensor src, Tensor index, int dim, SymInt? dim_size, bool log", waits=True)
def _scatter_softmax(src: Any, index: Any, dim: int, dim_size: int | None, log: bool) -> Any:
    y = _call(scatter.scatter_log_softmax if log else scatter.scatter_softmax, src, index, dim, dim_size)
    return y.masked_fill_(_all_excluded(src, index, dim), -math.inf) if log and y.sum().isnan() else y


@kernel("Tensor dy, Tensor src, Tensor index, int dim, bool log", waits=True)
def _scatter_softmax_grad(dy: Any, src: Any, index: Any, dim: int, log: bool) -> Any:
    dx = _call(scatter.scatter_log_softmax_grad if log else scatter.scatter_softmax_grad, dy, src, index, dim)
    return torch.where(_all_excluded(src, index, dim), dy, dx).contiguous() if log and dx.sum().isnan() else dx


@derivative_of("_scatter_softmax", tensors=2)
def _scatter_softmax_derivative(dy: Any, src: Any, index: Any, dim: int, dim_size: Any, log: bool) -> Any:
    if not _is_differentiated_again():
        return registered._scatter_softmax_grad(dy, src, index, dim, log)
    p = _probabilities(src, index, dim) if log else scatter_softmax(src, index, dim, None, False)
    weighted = dy if log else dy * p
    return weighted - p * standard.reduce_members(weighted, small_ids(index, src, dim).expand_as(src), dim, "sum")


def _one_for_each_group(src: Any, index: Any, dim: int, dim_size: Any) -> Any:
    shape = list(src.shape)
    shape[dim] = torch.library.get_ctx().new_dynamic_size() if dim_size is None else dim_size
    return src.new_empty(shape)


@kernel("Tensor src, Tensor index, int dim, SymInt? dim_size", _one_for_each_group, waits=True)
def _scatter_logsumexp(src: Any, index: Any, dim: int, dim_size: int | None) -> Any:
    return _call(scatter.scatter_logsumexp, src, index, dim, dim_size)


@derivative_of("_scatter_logsumexp", tensors=2)
def _scatter_logsumexp_derivative(dy: Any, src: Any, index: Any, dim: int, dim_size: Any) -> Any:
    if torch.is_grad_enabled():
        p = _probabilities(src, index, dim)
    else:
        p = scatter_softmax(src, index, dim, None, False).masked_fill(src == -math.inf, 0.0)
    return p * dy.gather(dim, standard.expanded(index, src, dim))


@kernel("Tensor ids, int dim, SymInt length", waits=True)
def _small_ids(ids: Any, dim: int, length: int) -> Any:
    """Only large ids are worth a sort."""
    small = ids if not ids.numel() or ids.max() < length else standard.small_ids(ids, ids, dim)
    return small.clone(memory_format=torch.contiguous_format)


def _all_excluded(src: Any, index: Any, dim: int) -> Any:
    """For each entry, whether its group holds only -inf."""
    return standard.reduce_members(src.detach(), small_ids(index, src, dim).expand_as(src), dim, "amax") == -math.inf


def _probabilities(src: Any, index: Any, dim: int) -> Any:
    """With 0 for a group of -inf alone. Its NaN would reach the next gradient through any mask that came later."""
    excluded = _all_excluded(src, index, dim)
    return scatter_softmax(src.masked_fill(excluded, 0.0), index, dim, None, False).masked_fill(excluded, 0.0)
