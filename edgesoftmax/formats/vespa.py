"""Networks as Vespa ranking expressions."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from ..core.dtypes import integer_range
from ..core.errors import ArgumentError
from ..descriptors.softmax import SoftmaxDescriptor
from ..graph import layers
from ..graph.network import Network, graph_of
from ..graph.passes import optimize
from ..graph.planned import Planned
from ..graph.structure import Graph, Tensor, blaming
from ..graph.tensor_type import TensorType

MAX_CHARACTERS = 10_000_000  # over all layers: an expression has no variables, so each layer repeats its input

# Words that Vespa's grammar reads as its own functions, operators or values.
_RESERVED = frozenset(
    """abs acos argmax argmin asin atan atan2 attribute avg bit cell_cast cell_order ceil concat constant cos cosh
    cosine_similarity count diag elu erf euclidean_distance exp expand f fabs false filter_subspaces floor fmod
    hamming if in isNan join l1_normalize l2_normalize ldexp log log10 map map_subspaces matmul max median merge min
    pow prod query random range reduce relu rename round sigmoid sign sin sinh softmax sqrt square sum switch tan tanh
    tensor top true unpack_bits xw_plus_b""".split()  # noqa: SIM905
)
_GLUE = (layers.Transpose, layers.Convert, layers.Scale, layers.Log, layers.Exp, layers.Relabel)

_Dimensions = tuple[str, ...]
"""The name of each axis. Vespa's tensors have no order of axes, so a transpose changes only this."""


def to_vespa(network: Network, *, dimensions: Mapping[str, Sequence[str]] | None = None) -> dict[str, str]:
    """A ranking expression for each output, by name. Each refers to the inputs by their names.

    The axes of an input are the dimensions d0, d1 and so on, unless `dimensions` maps its name to others.
    An output has the dimensions of its input. A name that is no Vespa identifier is changed into one, and so is
    that of an input if an expression names a dimension by it.
    """
    _, expressions = _translate(network, {} if dimensions is None else dimensions)
    return expressions


def rank_profile_functions(network: Network) -> str:
    """A function for each output, after a comment for each name that was changed."""
    inputs, expressions = _translate(network, {})
    functions = identifiers(expressions)
    lines = [
        f"# {safe} is the {role} {json.dumps(name)}"
        for role, names in (("input", inputs), ("output", functions))
        for name, safe in names.items()
        if safe != name
    ]
    for name, expression in expressions.items():
        lines.append(f"function {functions[name]}({', '.join(inputs.values())}) {{\n    expression: {expression}\n}}")
    return "\n".join(lines)


def _translate(network: Network, given_dimensions: Any) -> tuple[dict[str, str], dict[str, str]]:
    """The identifier of each input, and the expression of each output."""
    graph = optimize(graph_of(network))
    dimensions, origins = _name_axes(graph, given_dimensions)
    # Vespa puts a function's argument wherever the parameter's name stands, even in a list of dimensions.
    inputs = identifiers(graph.inputs, avoiding=_mentioned_dimensions(graph, dimensions, origins))
    texts = {tensor: inputs[name] for name, tensor in graph.inputs.items()}
    characters = 0
    for tensor in graph.layers:
        with blaming("layer", tensor.name):
            texts[tensor] = _lower(tensor, texts[tensor.sources[0]], dimensions[tensor])
            characters += len(texts[tensor])
            if characters > MAX_CHARACTERS:
                raise ArgumentError(f"the expressions so far are past {MAX_CHARACTERS} characters; split the network")
    return inputs, {name: _rename(texts[each], dimensions[each], origins[each]) for name, each in graph.outputs.items()}


def _name_axes(graph: Graph, given: Any) -> tuple[dict[Tensor, _Dimensions], dict[Tensor, _Dimensions]]:
    """The dimensions of each tensor, and those of the input that it comes from."""
    if not isinstance(given, Mapping):
        raise ArgumentError(f"dimensions must be a dict from an input's name to those of its axes, not {given!r}")
    if unknown := [name for name in given if name not in graph.inputs]:
        raise ArgumentError(f"dimensions names {unknown[0]!r}, but the inputs are {list(graph.inputs)}")
    dimensions = {}
    for name, tensor in graph.inputs.items():
        with blaming("input", name):
            dimensions[tensor] = _dimensions(tensor.type.rank, given.get(name))
    origins = dict(dimensions)
    for tensor in graph.layers:
        layer, source = tensor.layer, tensor.sources[0]
        if not isinstance(layer, _GLUE) and not _plain_softmax(tensor):
            with blaming("layer", tensor.name):
                is_softmax = layer is not None and layer.kind in ("softmax", "log_softmax")
                what = "a mask or bias" if is_softmax else layer and layer.kind
                raise ArgumentError(f"{what} has no Vespa form; leave it out of the network")
        names = dimensions[source]
        dimensions[tensor] = (
            tuple(names[axis] for axis in layer.order) if isinstance(layer, layers.Transpose) else names
        )
        origins[tensor] = origins[source]
    return dimensions, origins


def _mentioned_dimensions(
    graph: Graph, dimensions: Mapping[Tensor, _Dimensions], origins: Mapping[Tensor, _Dimensions]
) -> set[str]:
    """Those that stand in a `reduce` or a `rename`."""
    names: set[str] = set()
    for tensor in graph.layers:
        if softmax := _plain_softmax(tensor):
            names.update(dimensions[tensor][axis] for axis in softmax.axes)
    return names.union(*(origins[each] for each in graph.outputs.values() if dimensions[each] != origins[each]))


def identifiers(names: Iterable[str], avoiding: Collection[str] = ()) -> dict[str, str]:
    """A distinct identifier for each name. One that is an identifier already keeps itself, unless it is avoided."""
    wanted = {name: _identifier(name) for name in names}
    kept = {name for name, identifier in wanted.items() if name == identifier and name not in avoiding}
    taken = {*kept, *avoiding}
    for name, identifier in wanted.items():
        if name not in kept:
            serial = 1
            while wanted[name] in taken:
                serial += 1
                wanted[name] = f"{identifier}_{serial}"
            taken.add(wanted[name])
    return wanted


def _identifier(name: str) -> str:
    plain = re.sub("[^A-Za-z0-9_]", "_", name)
    return plain if re.match("[A-Za-z]", plain) and plain not in _RESERVED else f"t_{plain}"


def _dimensions(rank: int, names: Any) -> _Dimensions:
    if names is None:  # Vespa sorts dimensions as text, so d10 would come before d2
        return tuple(f"d{axis:0{len(str(rank - 1))}}" for axis in range(rank))
    is_list = isinstance(names, (list, tuple)) and all(isinstance(name, str) for name in names)
    if not is_list or not len(names) == len(set(names)) == rank:
        raise ArgumentError(f"dimensions must give it a list of {rank} different names, not {names!r}")
    return tuple(identifiers(names).values())


def _plain_softmax(tensor: Tensor) -> SoftmaxDescriptor | None:
    layer = tensor.layer
    descriptor = layer.descriptor if isinstance(layer, Planned) and layer.takes_only_lead else None
    return descriptor if isinstance(descriptor, SoftmaxDescriptor) else None


def _lower(tensor: Tensor, x: str, dimensions: _Dimensions) -> str:
    layer = tensor.layer
    if softmax := _plain_softmax(tensor):
        rows = [dimensions[axis] for axis in softmax.axes]
        return _encode(_softmax(_decode(x, tensor.sources[0].type), rows, softmax.beta, softmax.log), tensor.type)
    if isinstance(layer, layers.Convert):
        return _encode(_decode(x, tensor.sources[0].type), tensor.type)
    if isinstance(layer, layers.Scale):
        return _scale(x, layer.factor, layer.keeps_infinities)
    if isinstance(layer, (layers.Log, layers.Exp)):
        return _map(x, f"{layer.kind}(_a)")
    return x  # a transpose or a relabelling moves no value


def _softmax(x: str, rows: Sequence[str], beta: float, log: bool) -> str:
    if beta <= 0:  # the sign goes on first, so that the maximum is that of beta * x
        x = _scale(x, -1.0 if beta else 0.0, keep_infinities=True)
    difference = "_a - _b" if abs(beta) in (0, 1) else f"(_a - _b) * {abs(beta)!r}"
    top = _reduce(x, "max", rows)
    powers = _join(x, top, f"exp({difference})")
    total = _reduce(powers, "sum", rows)
    return _join(_join(x, top, difference), total, "_a - log(_b)") if log else _join(powers, total, "_a / _b")


def _scale(x: str, factor: float, keep_infinities: bool) -> str:
    return _map(x, f"if(_a - _a == 0, _a * {factor!r}, _a)" if keep_infinities else f"_a * {factor!r}")


def _decode(x: str, stored: TensorType) -> str:
    if stored.quantization is None:
        return x
    scale, zero_point = _per_tensor(stored)
    return _map(x, f"(_a {'+' if zero_point < 0 else '-'} {abs(zero_point)}) * {scale!r}")


def _encode(x: str, stored: TensorType) -> str:
    """Saturates, with NaN at the bottom, and rounds ties to even; Vespa's own `round` does not."""
    if stored.quantization is None:
        return x
    scale, zero_point = _per_tensor(stored)
    low, high = (limit - zero_point for limit in integer_range(stored.dtype))
    steps = _map(_map(x, f"_a / {scale!r}"), f"if(_a > {low}, if(_a < {high}, _a, {high}), {low})")
    return _map(steps, f"if(_a - 2 * floor(_a / 2) == 0.5, floor(_a), floor(_a + 0.5)) + {zero_point}")


def _per_tensor(stored: TensorType) -> tuple[Any, Any]:
    if stored.channel_axis is not None:
        raise ArgumentError("a scale for each channel has no Vespa form; use floats, or one scale")
    return stored.info.scale, stored.info.zero_point


def _map(x: str, formula: str) -> str:
    """The variables are `_a` and `_b`, so that no input, whose identifier starts with a letter, can capture one."""
    return f"map({x}, f(_a)({formula}))"


def _join(left: str, right: str, formula: str) -> str:
    return f"join({left}, {right}, f(_a,_b)({formula}))"


def _reduce(x: str, aggregator: str, dimensions: Sequence[str]) -> str:
    """With no dimensions, Vespa's `reduce` would take them all."""
    return f"reduce({x}, {aggregator}, {', '.join(dimensions)})" if dimensions else x


def _rename(x: str, old: _Dimensions, new: _Dimensions) -> str:
    return x if old == new else f"rename({x}, ({', '.join(old)}), ({', '.join(new)}))"
