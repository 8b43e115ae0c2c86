"""edgesoftmax's call for each kind of problem."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.arrays import HostArray
from ..core.tensor_info import TensorInfo
from ..graph.model import NetworkModel
from ..graph.network import Network
from ..ops import dense
from ..ops.attention import attention
from ..ops.linear import linear
from ..ops.norms import layer_norm, rms_norm
from ..ops.quantize import quantize
from ..ops.weights import Weights
from ..runtime.planning import plan
from . import buffers
from .problems import NORM_EPSILON, Attention, Call, Conversion, Dense, Linear, Norm, Problem, Scatter, Sparse, stored


def solve(problem: Problem, threads: int = 1) -> tuple[Call, str]:
    """The call, and the name of what it runs."""
    if isinstance(problem, Dense):
        return _dense(problem, threads)
    if isinstance(problem, Attention):
        return _attention(problem, threads)
    if isinstance(problem, Linear):
        return _linear(problem, threads)
    if isinstance(problem, Norm):
        return _norm(problem, threads)
    if isinstance(problem, Conversion):
        return _conversion(problem)
    return _scatter(problem) if isinstance(problem, Scatter) else _sparse(problem)


def _dense(problem: Dense, threads: int) -> tuple[Call, str]:
    x = problem.values()
    if problem.k:
        made = plan(dense.top_k, x, problem.k, problem.axis, threads=threads)
        return Call(made.bind(x), lambda best: best[0]), made.kernel
    if problem.loss:
        made = plan(dense.cross_entropy, x, problem.targets(), threads=threads)
        return Call(made.bind(x, problem.targets())), made.kernel
    function = dense.log_softmax if problem.log else dense.softmax
    made = plan(function, x, problem.axis, dtype=problem.result_dtype, threads=threads)
    out = buffers.zeros(problem.shape, problem.result_info().dtype)
    excluding = {"bias": problem.bias()} if problem.biased else {"mask": problem.mask()}
    return Call(made.bind(x, out=out, **excluding), stored), made.kernel


def _attention(problem: Attention, threads: int) -> tuple[Call, str]:
    (q, k, v), bias = problem.operands(), problem.bias()
    made = plan(attention, q, k, v, causal=problem.causal, int8=problem.int8, bias=bias, threads=threads)
    return Call(made.bind(q, k, v, bias=bias, out=buffers.zeros(q.shape, q.dtype)), stored), made.kernel


class _WeightsInOrdinaryPages(Weights):
    """Like the peers' weights. Large ones of our own would get NumPy's huge pages."""

    def __init__(self, matrix: HostArray) -> None:
        self._adopt(buffers.copy(np.asarray(Weights(matrix).packed)))


def _linear(problem: Linear, threads: int) -> tuple[Call, str]:
    x, bias = problem.values(), problem.bias()
    made = plan(linear, x, _WeightsInOrdinaryPages(problem.weights()), bias, threads=threads)
    return Call(made.bind(x, bias=bias, out=buffers.zeros((problem.rows, len(bias)), x.dtype))), made.kernel


def _norm(problem: Norm, threads: int) -> tuple[Call, str]:
    x, parameters = problem.values(), problem.parameters()
    made = plan(rms_norm if problem.rms else layer_norm, x, *parameters.values(), epsilon=NORM_EPSILON, threads=threads)
    return Call(made.bind(x, *parameters.values(), out=buffers.zeros(x.shape, x.dtype))), made.kernel


def _conversion(problem: Conversion) -> tuple[Call, str]:
    """Each allocates its result, as NumPy does."""
    x, steps = problem.values(), problem.steps()
    storage: tuple[Any, ...] = steps.dtype, steps.scale, steps.zero_point
    if not problem.layer:
        if problem.quantizes:
            return Call(lambda: quantize(x, *storage), stored), "quantize(...)"
        return Call(steps.dequantize), "dequantize()"
    net = Network()
    if problem.quantizes:
        net.output("y", net.quantize(net.input("x", TensorInfo(problem.shape, "float32")), *storage))
    else:
        net.output("y", net.dequantize(net.input("x", TensorInfo(problem.shape, *storage))))
    model = NetworkModel(net)
    return Call(lambda: model.run(x), lambda results: stored(results["y"])), "Model.run(...)"


def _scatter(problem: Scatter) -> tuple[Call, str]:
    from ..ops.scatter import scatter_softmax

    src, index, groups = problem.values(), problem.index(), problem.groups
    out = buffers.copy(src)
    if not problem.prepared:
        return Call(lambda: scatter_softmax(src, index, 0, groups, out=out)), "scatter_softmax(...)"
    made = plan(scatter_softmax, src, index, 0, groups)
    return Call(made.bind(src, out=out)), made.kernel


def _sparse(problem: Sparse) -> tuple[Call, str]:
    from ..core.sparse import CooTensor, CsrTensor
    from ..ops.sparse import sparse_softmax

    (indices, values), shape = problem.entries(), (problem.side, problem.side)
    crows = np.searchsorted(indices[0], np.arange(problem.side + 1))
    matrix = (
        CsrTensor(crows, indices[1], values, shape) if problem.layout == "csr" else CooTensor(indices, values, shape)
    )
    return Call(lambda: sparse_softmax(matrix), lambda result: result.values), "sparse_softmax(...)"
