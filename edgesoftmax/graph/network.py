"""The description of a network, a layer at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..core.arguments import MAX_BETA, MIN_BETA, as_axis, as_beta, as_int
from ..core.arrays import HOST, HostArray, as_array, device_of, unexpanded
from ..core.dtypes import FLOAT_NAMES, as_dtype, as_storage_dtype, is_float
from ..core.errors import ArgumentError
from ..core.groups import as_integers
from ..core.quantization import as_quantization
from ..core.tensor_info import TensorInfo
from ..descriptors.attention import AttentionDescriptor
from ..descriptors.base import Descriptor
from ..descriptors.cross_entropy import CrossEntropyDescriptor
from ..descriptors.gradient import SoftmaxGradDescriptor
from ..descriptors.linear import LinearDescriptor
from ..descriptors.logsumexp import LogSumExpDescriptor
from ..descriptors.norm import LayerNormDescriptor, RmsNormDescriptor
from ..descriptors.operands import MASK, Extent, Operand
from ..descriptors.scatter import ScatterDescriptor
from ..descriptors.softmax import SoftmaxDescriptor
from ..descriptors.top_k import TopKDescriptor
from ..ops.weights import Weights, require_weights
from . import layers
from .array_layers import WithConstants
from .layers import Layer
from .planned import Planned
from .sizes import Size, Varying, product, quotient
from .structure import Graph, Tensor, blaming, further_results
from .tensor_type import TensorType

MAX_LAYERS = 10_000
# Each layer holds its own copy of these, so a small file could otherwise multiply them by its layers.
MAX_CHANNELS = 2**22
MAX_CONSTANT_ENTRIES = 2**28

Build = Callable[[TensorType], Layer]
"""Makes a layer from the type of its first input."""
Describe = Callable[[Sequence[TensorInfo]], Descriptor]
"""Makes a descriptor from the lead operand, and then the other tensors that it takes."""


class Network:
    """A model or its head, for `load`, `export_onnx` and `to_vespa`.

    Each layer method takes tensors of this network and returns a new one, whose `info` is inferred at
    once. A method with a function's name takes that function's arguments, and an operand other
    than `x` may also be a constant array. `name` labels a layer in errors, `explain` and profiles.
    """

    def __init__(self) -> None:
        # First and in order, so that pickling meets each tensor after its sources and need not recurse.
        self._tensors: dict[Tensor, None] = {}
        self._inputs: dict[str, Tensor] = {}
        self._outputs: dict[str, Tensor] = {}
        self._kinds: Counter[str] = Counter()
        self._channels = self._constant_entries = 0

    @property
    def inputs(self) -> Mapping[str, TensorInfo]:
        return {name: tensor.info for name, tensor in self._inputs.items()}

    @property
    def outputs(self) -> Mapping[str, TensorInfo]:
        return {name: tensor.info for name, tensor in self._outputs.items()}

    def input(self, name: str, info: TensorInfo) -> Tensor:
        """Declare an input. Any dimension may be None. Integers without a scale are indices or masks."""
        with blaming("input", name):
            _check_name(name, self._inputs, self._outputs)
            if not isinstance(info, TensorInfo):
                raise ArgumentError(f"info must be a TensorInfo, not {info!r}")
            if info.dtype.kind not in "biu" and not is_float(info.dtype):
                raise ArgumentError(
                    f"its type is {info.dtype}; use booleans, integers or one of {', '.join(FLOAT_NAMES)}"
                )
            self._inputs[name] = self._keep(Tensor(name, TensorType.of_input(name, info)))
        return self._inputs[name]

    def output(self, name: str, tensor: Tensor) -> None:
        """Make `tensor` a result of the network."""
        with blaming("output", name):
            self._check_own(tensor)
            _check_name(name, self._outputs, [key for key, given in self._inputs.items() if given is not tensor])
        self._outputs[name] = tensor

    def softmax(
        self,
        x: Tensor,
        axis: Any = -1,
        *,
        beta: float = 1.0,
        mask: Any = None,
        bias: Any = None,
        dtype: Any = None,
        scale: float | None = None,
        zero_point: int | None = None,
        name: str | None = None,
    ) -> Tensor:
        describe = _dense(SoftmaxDescriptor, axis, False, beta, "accurate", dtype, scale, zero_point, None)
        return self._add_planned("softmax", name, describe, x, mask=mask, bias=bias)[0]

    def log_softmax(
        self,
        x: Tensor,
        axis: Any = -1,
        *,
        beta: float = 1.0,
        mask: Any = None,
        bias: Any = None,
        dtype: Any = None,
        scale: float | None = None,
        zero_point: int | None = None,
        name: str | None = None,
    ) -> Tensor:
        describe = _dense(SoftmaxDescriptor, axis, True, beta, "accurate", dtype, scale, zero_point, None)
        return self._add_planned("log_softmax", name, describe, x, mask=mask, bias=bias)[0]

    def logsumexp(
        self,
        x: Tensor,
        axis: Any = -1,
        *,
        beta: float = 1.0,
        mask: Any = None,
        bias: Any = None,
        keepdims: bool = False,
        name: str | None = None,
    ) -> Tensor:
        describe = _dense(LogSumExpDescriptor, axis, beta, keepdims)
        return self._add_planned("logsumexp", name, describe, x, mask=mask, bias=bias)[0]

    def top_k(
        self,
        x: Tensor,
        k: int,
        axis: int = -1,
        *,
        beta: float = 1.0,
        mask: Any = None,
        bias: Any = None,
        log: bool = False,
        dtype: Any = None,
        index_dtype: Any = "int64",
        name: str | None = None,
    ) -> tuple[Tensor, ...]:
        """The values and the indices."""
        describe = _dense(TopKDescriptor, axis, k, beta, log, dtype, index_dtype, None)
        return self._add_planned("top_k", name, describe, x, mask=mask, bias=bias)

    def cross_entropy(
        self,
        x: Tensor,
        targets: Any,
        axis: int = -1,
        *,
        beta: float = 1.0,
        mask: Any = None,
        bias: Any = None,
        ignore_index: int = -100,
        name: str | None = None,
    ) -> Tensor:
        describe = _dense(CrossEntropyDescriptor, axis, ignore_index, beta)
        return self._add_planned("cross_entropy", name, describe, x, targets=targets, mask=mask, bias=bias)[0]

    def attention(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        *,
        beta: float | None = None,
        causal: bool = False,
        int8: bool = False,
        mask: Any = None,
        bias: Any = None,
        dtype: Any = None,
        scale: float | None = None,
        zero_point: int | None = None,
        name: str | None = None,
    ) -> Tensor:
        """Here `k` and `v` cannot be constants."""

        def describe(infos: Sequence[TensorInfo]) -> Descriptor:
            for tensor in (k, v):
                self._check_own(tensor)
                layers.require_real(tensor.type)
            return AttentionDescriptor.of(infos, causal, int8, beta, dtype, scale, zero_point, None)

        return self._add_planned("attention", name, describe, q, k=k, v=v, mask=mask, bias=bias)[0]

    def linear(
        self,
        x: Tensor,
        w: Weights,
        bias: Any = None,
        *,
        activation: str | None = None,
        residual: Any = None,
        name: str | None = None,
    ) -> Tensor:
        """The network shares `w`, and makes no copy of it."""

        def describe(infos: Sequence[TensorInfo]) -> Descriptor:
            return LinearDescriptor.of(infos[:1], require_weights(w), activation)

        return self._add_planned("linear", name, describe, x, bias=bias, residual=residual)[0]

    def layer_norm(
        self, x: Tensor, weight: Any = None, bias: Any = None, *, epsilon: float = 1e-5, name: str | None = None
    ) -> Tensor:
        describe = _dense(LayerNormDescriptor, epsilon)
        return self._add_planned("layer_norm", name, describe, x, weight=weight, bias=bias)[0]

    def rms_norm(self, x: Tensor, weight: Any = None, *, epsilon: float = 1e-6, name: str | None = None) -> Tensor:
        return self._add_planned("rms_norm", name, _dense(RmsNormDescriptor, epsilon), x, weight=weight)[0]

    def softmax_grad(
        self, dy: Tensor, x: Tensor, axis: Any = -1, *, beta: float = 1.0, name: str | None = None
    ) -> Tensor:
        return self._add_planned("softmax_grad", name, _dense(SoftmaxGradDescriptor, axis, False, beta), x, dy=dy)[0]

    def log_softmax_grad(
        self, dy: Tensor, x: Tensor, axis: Any = -1, *, beta: float = 1.0, name: str | None = None
    ) -> Tensor:
        return self._add_planned("log_softmax_grad", name, _dense(SoftmaxGradDescriptor, axis, True, beta), x, dy=dy)[0]

    def scatter_softmax(
        self,
        src: Tensor,
        index: Any,
        dim: int = -1,
        dim_size: int | None = None,
        epsilon: float = 1e-16,
        *,
        beta: float = 1.0,
        dtype: Any = None,
        scale: float | None = None,
        zero_point: int | None = None,
        name: str | None = None,
    ) -> Tensor:
        """`index` is an array, which is organised once, or an integer input of the network."""
        base = SoftmaxDescriptor, False, beta, "accurate", dtype, scale, zero_point, None
        return self._add_planned("scatter_softmax", name, _scatter(base, dim, dim_size, epsilon), src, index=index)[0]

    def scatter_log_softmax(
        self,
        src: Tensor,
        index: Any,
        dim: int = -1,
        dim_size: int | None = None,
        *,
        beta: float = 1.0,
        dtype: Any = None,
        scale: float | None = None,
        zero_point: int | None = None,
        name: str | None = None,
    ) -> Tensor:
        base = SoftmaxDescriptor, True, beta, "accurate", dtype, scale, zero_point, None
        return self._add_planned("scatter_log_softmax", name, _scatter(base, dim, dim_size), src, index=index)[0]

    def scatter_softmax_grad(
        self,
        dy: Tensor,
        src: Tensor,
        index: Any,
        dim: int = -1,
        dim_size: int | None = None,
        *,
        beta: float = 1.0,
        name: str | None = None,
    ) -> Tensor:
        describe = _scatter((SoftmaxGradDescriptor, False, beta), dim, dim_size)
        return self._add_planned("scatter_softmax_grad", name, describe, src, dy=dy, index=index)[0]

    def scatter_log_softmax_grad(
        self,
        dy: Tensor,
        src: Tensor,
        index: Any,
        dim: int = -1,
        dim_size: int | None = None,
        *,
        beta: float = 1.0,
        name: str | None = None,
    ) -> Tensor:
        describe = _scatter((SoftmaxGradDescriptor, True, beta), dim, dim_size)
        return self._add_planned("scatter_log_softmax_grad", name, describe, src, dy=dy, index=index)[0]

    def quantize(
        self,
        x: Tensor,
        dtype: Any,
        scale: Any,
        zero_point: Any = 0,
        channel_axis: int | None = None,
        *,
        name: str | None = None,
    ) -> Tensor:
        """Round to int8, uint8 or int16, saturating."""

        def build(source: TensorType) -> Layer:
            if source.quantization is not None:
                raise ArgumentError(f"x is {source}; dequantize it first")
            stored = as_dtype(dtype)
            return layers.Convert(stored, as_quantization(source.info.shape, stored, scale, zero_point, channel_axis))

        return self._add("quantize", name, build, x)

    def dequantize(self, x: Tensor, dtype: Any = "float32", *, name: str | None = None) -> Tensor:
        """The reals that a quantized `x` stands for."""
        return self._add("dequantize", name, _to_float(dtype, quantized=True), x)

    def cast(self, x: Tensor, dtype: Any, *, name: str | None = None) -> Tensor:
        """From one float type to another."""
        return self._add("cast", name, _to_float(dtype, quantized=False), x)

    def reshape(self, x: Tensor, shape: Iterable[Any], *, name: str | None = None) -> Tensor:
        """In `shape`, None keeps the size that `x` has at that position, and one -1 takes what is left."""
        return self._add("reshape", name, lambda source: layers.Reshape(_new_sizes(source, shape)), x)

    def transpose(self, x: Tensor, axes: Iterable[int] | None = None, *, name: str | None = None) -> Tensor:
        """Axis `i` of the result is axis `axes[i]` of `x`. By default the axes are reversed."""

        def build(source: TensorType) -> Layer:
            order = reversed(range(source.rank)) if axes is None else _as_tuple(axes, "axes")
            return layers.Transpose(tuple(as_axis(axis, source.rank) for axis in order))

        return self._add("transpose", name, build, x)

    def scale(self, x: Tensor, factor: float, *, name: str | None = None) -> Tensor:
        """`x * factor`. This is plain multiplication: unlike a beta, a negative factor turns -inf into +inf."""
        return self._add("scale", name, lambda _: layers.Scale(as_factor(factor)), x)

    def log(self, x: Tensor, *, name: str | None = None) -> Tensor:
        return self._add("log", name, lambda _: layers.Log(), x)

    def exp(self, x: Tensor, *, name: str | None = None) -> Tensor:
        return self._add("exp", name, lambda _: layers.Exp(), x)

    def _add(self, kind: str, name: str | None, build: Build, *sources: Tensor) -> Tensor:
        self._kinds[kind] += 1
        name = f"{kind}_{self._kinds[kind]}" if name is None else name
        with blaming("layer", name):
            _check_name(name)
            for source in sources:
                self._check_own(source)
            return self._keep(Tensor.made_by(build(sources[0].type), sources, name))

    def _add_planned(
        self, kind: str, name: str | None, describe: Describe, x: Tensor, **others: Any
    ) -> tuple[Tensor, ...]:
        """`others` are the further operands and the mask, each a tensor, a constant or None. Returns the results."""
        tensors = {argument: value for argument, value in others.items() if isinstance(value, Tensor)}

        def build(source: TensorType) -> Layer:
            layers.require_real(source)
            descriptor = describe([source.info, *(tensor.info for tensor in tensors.values())])
            required = [operand.name for operand in descriptor.operands]
            operands = {operand.name: operand for operand in (*descriptor.operands, *descriptor.optional, MASK)}
            constants = {
                argument: _as_constant(value, operands[argument])
                for argument, value in others.items()
                if argument not in tensors and (value is not None or argument in required)
            }
            descriptor.check_planned(constants)  # here, since a network may be exported without ever being loaded
            return Planned(descriptor, (required[descriptor.lead], *tensors), constants)

        first = self._add(kind, name, build, x, *tensors.values())
        assert isinstance(first.layer, Planned)
        return first, *map(self._keep, further_results(first))

    def _keep(self, tensor: Tensor) -> Tensor:
        if len(self._tensors) >= MAX_LAYERS:
            raise ArgumentError(f"the network is at its limit of {MAX_LAYERS} inputs and layers")
        channels = 0 if tensor.type.channel_axis is None else tensor.info.shape[tensor.type.channel_axis] or 0
        if self._channels + channels > MAX_CHANNELS:
            raise ArgumentError(f"the network's tensors are past the limit of {MAX_CHANNELS} channel scales in all")
        entries = _constant_entries(tensor.layer)
        if self._constant_entries + entries > MAX_CONSTANT_ENTRIES:
            raise ArgumentError(
                f"the network is past the limit of {MAX_CONSTANT_ENTRIES} constant entries; use an input"
            )
        self._channels += channels
        self._constant_entries += entries
        self._tensors[tensor] = None
        return tensor

    def _check_own(self, tensor: Any) -> None:
        if not isinstance(tensor, Tensor) or tensor not in self._tensors:
            given = repr(tensor) if isinstance(tensor, Tensor) else f"a {type(tensor).__name__}"
            raise ArgumentError(f"{given} is no tensor of this network; pass one from its input or layer methods")


def graph_of(network: Network) -> Graph:
    """The network as it stands; later changes to it do not show."""
    if not isinstance(network, Network):
        raise ArgumentError(f"network must be a Network, not a {type(network).__name__}")
    if not network._outputs:
        raise ArgumentError("the network has no output; call its output method")
    return Graph(dict(network._inputs), dict(network._outputs))


def add_layer(network: Network, layer: Layer, name: str, *sources: Tensor) -> Tensor:
    """For model files, which also need layers that have no method."""
    return network._add(layer.kind, name, lambda _: layer, *sources)


def add_planned(network: Network, describe: Describe, name: str, x: Tensor, **others: Any) -> tuple[Tensor, ...]:
    """Likewise, for attributes that no method takes."""
    return network._add_planned("planned", name, describe, x, **others)


def as_factor(factor: Any) -> float:
    try:
        return as_beta(factor)
    except ArgumentError:
        raise ArgumentError(f"factor must be 0, or {MIN_BETA:g} to {MAX_BETA:g} in size, not {factor!r}") from None


def _constant_entries(layer: Layer | None) -> int:
    if isinstance(layer, Planned):
        return sum(array.size for array in layer.constants.values())
    return sum(array.size for array in layer.constants if array is not None) if isinstance(layer, WithConstants) else 0


def _check_name(name: Any, *taken: Iterable[str]) -> None:
    if not isinstance(name, str) or not name or name.encode(errors="ignore").decode() != name:
        raise ArgumentError("a name must be text that is not empty")
    if any(name in names for names in taken):
        raise ArgumentError("that name is taken; choose another")


def _as_tuple(values: Any, argument: str) -> tuple[Any, ...]:
    if not isinstance(values, Iterable):
        raise ArgumentError(f"{argument} must be a tuple, not {values!r}")
    return tuple(values)


def _new_sizes(source: TensorType, shape: Any) -> tuple[Size, ...]:
    given = _as_tuple(shape, "shape")
    if any(size is None for size in given[source.rank :]):
        raise ArgumentError(f"shape {given} has None where x, {source}, has no axis; use -1 or a size")
    sizes: list[Size] = [
        source.sizes[axis] if size is None else size if isinstance(size, Varying) else as_int(size, "each size")
        for axis, size in enumerate(given)
    ]
    if sizes.count(-1) > 1 or any(isinstance(size, int) and size < -1 for size in sizes):
        raise ArgumentError(f"shape {given} may have one -1, and no other negative size")
    if -1 in sizes:
        sizes[sizes.index(-1)] = quotient(source.count, product(size for size in sizes if size != -1))
    return tuple(sizes)


def _to_float(dtype: Any, quantized: bool) -> Build:
    def build(source: TensorType) -> Layer:
        if source.is_real and quantized != (source.quantization is not None):
            raise ArgumentError(f"x is {source}; use {'cast' if quantized else 'dequantize'}")
        if not is_float(as_storage_dtype(dtype)):
            raise ArgumentError(f"dtype is {as_dtype(dtype)}; for integers, use quantize")
        return layers.Convert(as_dtype(dtype))

    return build


def _dense(kind: type[Descriptor], *arguments: Any) -> Describe:
    return lambda infos: kind.of(infos[:1], *arguments)


def _scatter(*arguments: Any) -> Describe:
    return lambda infos: ScatterDescriptor.of(infos[:1], *arguments)


def _as_constant(value: Any, operand: Operand) -> HostArray:
    """The network's own copy."""
    argument = operand.name
    array = as_integers(value, argument) if argument == "index" else as_array(value, argument)
    if device_of(array) != HOST:
        raise ArgumentError(
            f"{argument} is in {device_of(array)} memory; pass a host array, or an input of the network"
        )
    return np.array(unexpanded(array)) if operand.extent is Extent.BROADCAST else np.array(array, order="C")
