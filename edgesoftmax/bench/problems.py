"""What is computed in a benchmark, apart from who computes it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Union

import numpy as np

from ..core.arrays import HostArray
from ..core.dtypes import as_dtype, is_quantized
from ..core.qtensor import QTensor
from ..core.quantization import Quantization
from ..core.tensor_info import TensorInfo
from ..descriptors.storage import softmax_storage
from ..ops.quantize import quantize
from . import buffers
from .logits import Logits, Shape

MEAN_GROUP_SIZE = 10
NORM_EPSILON = 1e-5
PADDED_SHARE = 0.4


class Call(NamedTuple):
    """One way to solve a problem, ready to be timed."""

    run: Callable[[], Any]
    #: From what `run` returned to the stored values of the result.
    read: Callable[[Any], HostArray] = np.asarray
    #: The result in float64 maths. Without it, a peer is compared with us.
    exact: HostArray | None = None


@dataclass(frozen=True)
class Dense:
    shape: Shape
    logits: Logits
    dtype: str = "float32"
    log: bool = False
    axis: int = -1
    result_dtype: str | None = None
    causal: bool = False
    biased: bool = False  # the causal mask comes as 0 and -inf to add
    k: int | None = None
    loss: bool = False
    channel_axis: int | None = None

    def __str__(self) -> str:
        op = f"top_{self.k}" if self.k else "log_softmax" if self.log else "softmax"
        op = "cross_entropy" if self.loss else op
        types = f"{self.dtype}->{self.result_dtype}" if self.result_dtype else self.dtype
        axis = "" if self.axis == -1 else f" axis {self.axis}"
        channels = "" if self.channel_axis is None else f" channels on {self.channel_axis}"
        return f"{op} {types} {_spell(self.shape)}{axis}{channels}"

    def values(self) -> HostArray | QTensor:
        reals, dtype = self.logits(self.shape, self.axis), as_dtype(self.dtype)
        if not is_quantized(dtype):
            return buffers.copy(reals.astype(dtype))
        q = quantize(np.where(abs(reals) < 1e-30, 0, reals), dtype)  # the peers refuse a denormal scale
        if self.channel_axis is not None:  # fitted to a few rows, a channel would have only a few values
            spread = np.random.default_rng(5).uniform(1, 1.5, self.shape[self.channel_axis])
            q = quantize(reals, dtype, q.scale * spread, q.zero_point, self.channel_axis)
        return QTensor(buffers.copy(stored(q)), q.scale, q.zero_point, q.channel_axis)

    def mask(self) -> HostArray | None:
        return np.tri(*self.shape[-2:], dtype=bool) if self.causal else None

    def bias(self) -> HostArray:
        return buffers.copy(np.triu(np.full(self.shape[-2:], -np.inf, np.float32), 1))

    def targets(self) -> HostArray:
        return np.random.default_rng(3).integers(self.shape[-1], size=self.shape[:-1], dtype=np.int64)

    def result_info(self) -> TensorInfo:
        return softmax_storage(TensorInfo(self.shape, self.dtype), self.log, self.result_dtype).info(self.shape)


@dataclass(frozen=True)
class Scatter:
    """Groups along the first axis. `order` is "sorted", "shuffled" or "skewed"."""

    shape: Shape
    logits: Logits
    order: str
    prepared: bool

    def __str__(self) -> str:
        return f"{self.order} {_spell(self.shape)}"

    @property
    def groups(self) -> int:
        return math.ceil(self.shape[0] / MEAN_GROUP_SIZE)

    def values(self) -> HostArray:
        return _in_groups(self.logits, self.shape[:1] if self.shape[1:] == (1,) else self.shape)

    def index(self) -> HostArray:
        uniform = np.random.default_rng(2).random(self.shape[0])
        # The fourth power gives a few hubs and a long tail, like the degrees of a real graph.
        index = (self.groups * uniform ** (4 if self.order == "skewed" else 1)).astype(np.int64)
        return buffers.copy(np.sort(index) if self.order == "sorted" else index)


@dataclass(frozen=True)
class Sparse:
    """A square matrix; `shape` is its rows by the mean count of stored values in a row. `layout` is "csr" or "coo"."""

    shape: Shape
    logits: Logits
    layout: str

    def __str__(self) -> str:
        return f"{self.layout} {_spell(self.shape)}"

    @property
    def side(self) -> int:
        return max(math.prod(self.shape[:-1]), self.shape[-1])

    def entries(self) -> tuple[HostArray, HostArray]:
        """The (2, count) indices, sorted and without duplicates, and their values."""
        places = np.unique(np.random.default_rng(2).integers(self.side**2, size=math.prod(self.shape)))
        return buffers.copy(np.stack(np.divmod(places, self.side))), _in_groups(self.logits, places.shape)


@dataclass(frozen=True)
class Attention:
    """`shape` is heads by tokens by depth. With `one_query`, each key head has three query heads of one token."""

    shape: Shape
    logits: Logits
    dtype: str = "float32"
    cache_dtype: str = "float32"
    zero_points: tuple[int, int, int] = (0, 0, 0)
    causal: bool = False
    one_query: bool = False
    int8: bool = False  # we may round the floats as we read them
    padding: float | None = None  # the bias of the last keys

    def __str__(self) -> str:
        types = self.dtype if self.dtype == self.cache_dtype else f"{self.dtype}, {self.cache_dtype} cache"
        padding = "" if self.padding is None else f" padded by {self.padding:.2g}"
        return f"attention {types}{' as int8' * self.int8} {_spell(self.shape)}{padding}"

    @property
    def beta(self) -> float:
        return float(self.shape[-1] ** -0.5)

    def operands(self) -> list[Any]:
        """q, k and v, with a batch of one. Their scores have a standard deviation of about 2."""
        heads, (tokens, depth) = math.prod(self.shape[:-2]), self.shape[-2:]
        q = (1, 3 * heads, 1, depth) if self.one_query else (1, heads, tokens, depth)
        random, operands = np.random.default_rng(4), []
        shapes = q, (1, heads, tokens, depth), (1, heads, tokens, depth)
        for shape, dtype, zero_point in zip(shapes, (self.dtype, self.cache_dtype, self.cache_dtype), self.zero_points):
            reals = buffers.copy(random.normal(0, 1.4, shape).astype(np.float32))
            steps = quantize(reals, dtype, 1 / 24, zero_point) if dtype == "int8" else None
            operands.append(reals if steps is None else QTensor(buffers.copy(stored(steps)), steps.scale, zero_point))
        return operands

    def floats(self) -> list[HostArray]:
        return [buffers.copy(x.dequantize()) if isinstance(x, QTensor) else x for x in self.operands()]

    def values(self) -> Any:
        return self.operands()[1]

    def bias(self) -> HostArray | None:
        """Tokens by tokens, as a model's graph expands it."""
        if self.padding is None:
            return None
        tokens = self.shape[-2]
        bias = buffers.zeros((tokens, tokens), np.dtype(np.float32))
        bias[:, tokens - round(PADDED_SHARE * tokens) :] = self.padding
        return bias

    def exact(self) -> HostArray:
        """Of an encoder's attention: neither `causal` nor `one_query`."""
        heads, bias = [], self.bias()
        for q, k, v in zip(*(x[0] for x in self.floats())):
            scores = self.beta * _exact_product(q, k) + (0 if bias is None else bias)
            terms = np.exp(scores - scores.max(-1, keepdims=True))
            heads.append(_exact_product(terms, v.T) / terms.sum(-1, keepdims=True))
        return np.stack(heads)

    def steps_between(self) -> tuple[TensorInfo, TensorInfo]:
        """The int8 scores and weights of a chain of three operators. The scores' range is 9 after beta."""
        shape = (*self.operands()[0].shape[:-1], self.shape[-2])
        return TensorInfo(shape, "int8", 9 / 127 / self.beta, 0), TensorInfo(shape, "int8", 1 / 256, -128)


@dataclass(frozen=True)
class Conversion:
    """Between float32 and `dtype` at a given scale, by the function or by a network of that one layer."""

    shape: Shape
    logits: Logits
    dtype: str
    quantizes: bool
    layer: bool

    def __str__(self) -> str:
        op = "quantize to" if self.quantizes else "dequantize"
        return f"{op} {self.dtype} {_spell(self.shape)}" + " layer" * self.layer

    def steps(self) -> QTensor:
        steps = Dense(self.shape, self.logits, self.dtype).values()
        assert isinstance(steps, QTensor)
        return steps

    def values(self) -> HostArray | QTensor:
        return buffers.copy(self.logits(self.shape)) if self.quantizes else self.steps()


@dataclass(frozen=True)
class Linear:
    """`shape` is rows by inputs by outputs. The products have a standard deviation of about 1."""

    shape: Shape

    def __str__(self) -> str:
        return f"linear {_spell(self.shape)}"

    @property
    def rows(self) -> int:
        return math.prod(self.shape[:-2])

    def values(self) -> HostArray:
        return _normal(6, (self.rows, self.shape[-2]))

    def weights(self) -> HostArray:
        """Outputs by inputs."""
        inputs, outputs = self.shape[-2:]
        return _normal(7, (outputs, inputs), deviation=inputs**-0.5)

    def bias(self) -> HostArray:
        """Large enough to be missed if a side drops it, and too small to hide the products' error."""
        return _normal(8, self.shape[-1:], deviation=0.2)

    def exact(self) -> HostArray:
        return _exact_product(self.values(), self.weights()) + self.bias()


@dataclass(frozen=True)
class Norm:
    """A layer norm with a weight and a bias, or with `rms` an RMS norm with a weight."""

    shape: Shape
    rms: bool

    def __str__(self) -> str:
        return f"{'rms' if self.rms else 'layer'}_norm {_spell(self.shape)}"

    def values(self) -> HostArray:
        """Off centre, so that the two norms differ."""
        return _normal(9, self.shape, mean=1, deviation=2)

    def parameters(self) -> dict[str, HostArray]:
        weight, bias = _normal(10, self.shape[-1:], mean=1, deviation=0.3), _normal(11, self.shape[-1:], deviation=0.3)
        return {"weight": weight} if self.rms else {"weight": weight, "bias": bias}

    def formula(self, x: HostArray, weight: HostArray, bias: HostArray | None = None) -> HostArray:
        """In the type of `x`."""
        x = x if self.rms else x - x.mean(-1, keepdims=True)
        y: HostArray = x / np.sqrt(np.square(x).mean(-1, keepdims=True) + NORM_EPSILON) * weight
        return y if bias is None else y + bias

    def exact(self) -> HostArray:
        return self.formula(self.values().astype(np.float64), **self.parameters())


Problem = Union[Dense, Scatter, Sparse, Attention, Conversion, Linear, Norm]


def stored(tensor: HostArray | QTensor) -> HostArray:
    return np.asarray(tensor.data if isinstance(tensor, QTensor) else tensor)


def float32_parameters(tensor: QTensor) -> tuple[HostArray, HostArray]:
    """The scale and the zero point, shaped to broadcast against the tensor."""
    parameters = Quantization(tensor.scale, tensor.zero_point, tensor.channel_axis)
    scale, zero_point = parameters.broadcast(len(tensor.shape))
    return scale.astype(np.float32), zero_point.astype(np.float32)


def per_channel_int8(weights: HostArray, limit: int = 127) -> QTensor:
    """Symmetric, with a scale for each output that takes its largest weight to `limit`."""
    largest = np.maximum(weights.max(1), -weights.min(1))
    return quantize(weights, "int8", np.where(largest, largest / limit, 1), 0, 0)


def _exact_product(a: HostArray, b: HostArray) -> HostArray:
    """`a @ b.T` in float64. It avoids BLAS, whose threads would still be spinning when the timing starts."""
    return np.asarray(np.einsum("ik,jk->ij", a, b, dtype=np.float64))


def _normal(seed: int, shape: Shape, mean: float = 0, deviation: float = 1) -> HostArray:
    values = buffers.zeros(shape, np.dtype(np.float32))
    np.random.default_rng(seed).standard_normal(dtype=np.float32, out=values)
    values *= deviation
    values += mean
    return values


def _in_groups(logits: Logits, shape: Shape) -> HostArray:
    """Rows of a group's mean size along the first axis, so that a kind with winners has about one in a group."""
    rows = logits((math.ceil(shape[0] / MEAN_GROUP_SIZE), MEAN_GROUP_SIZE, *shape[1:]), 1)
    return buffers.copy(rows.reshape(-1, *shape[1:])[: shape[0]])


def _spell(shape: Shape) -> str:
    return "x".join(map(str, shape))
