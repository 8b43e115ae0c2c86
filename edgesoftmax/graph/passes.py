"""The optimiser: small passes, each of which looks back from one tensor and may offer a better way to make it.

A pass may skip the rounding of a float32 or float64 tensor, which only brings the result nearer to
exact. Every other rounding is part of the network's meaning, and stays: 16-bit floats, integers, and a
cast down to float32.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from typing import Any, Optional

import numpy as np

from ..core.arguments import MAX_BETA, MIN_BETA
from ..core.dtypes import BOOL, FLOAT32, FLOAT64, INT64, is_float
from ..descriptors.attention import AttentionDescriptor, is_taken
from ..descriptors.cross_entropy import CrossEntropyDescriptor
from ..descriptors.logsumexp import LogSumExpDescriptor
from ..descriptors.scatter import ScatterDescriptor
from ..descriptors.softmax import SoftmaxDescriptor
from ..descriptors.storage import Storage
from ..descriptors.top_k import TopKDescriptor
from . import written_out
from .amendments import Fill
from .array_layers import Cast, FlipSign, GatherElements, Order, Reduce, Slice
from .layers import Convert, Elementwise, Exp, Layer, Log, Relabel, Reshape, Scale, Transpose
from .planned import Planned, Result
from .sizes import Size, product
from .structure import Graph, Tensor, further_results
from .written_out import operands_of

Pass = Callable[[Tensor, Container[Tensor]], Optional[Tensor]]
"""Also takes the tensors that have several readers. What it returns has the first one's type, and costs less."""

_MAX_LAYOUTS = 4  # how many reshapes and transposes a fold looks through
_NEGLIGIBLE_EPSILON = 1e-16  # a group's sum is at least 1


def drop_identity(tensor: Tensor, shared: Container[Tensor]) -> Tensor | None:
    """A layer that changes nothing."""
    layer, source = tensor.layer, tensor.sources[0]
    idle = (
        (isinstance(layer, (Reshape, Relabel, Convert)) and tensor.type == source.type)
        or (isinstance(layer, Transpose) and list(layer.order) == sorted(layer.order))
        or (isinstance(layer, Scale) and layer.factor == 1)
    )
    return source if idle else None


def merge_layouts(tensor: Tensor, shared: Container[Tensor]) -> Tensor | None:
    """Two reshapes, or two transposes, are one."""
    first, second = tensor.sources[0].layer, tensor.layer
    if isinstance(first, Transpose) and isinstance(second, Transpose):
        second = Transpose(tuple(first.order[axis] for axis in second.order))
    elif not (isinstance(first, Reshape) and isinstance(second, Reshape)):
        return None
    return _remade(tensor, second, tensor.sources[0].sources[0], tensor.sources[0])


def merge_conversions(tensor: Tensor, shared: Container[Tensor]) -> Tensor | None:
    """A dequantize or a widening cast, and then a cast or the way back."""
    layouts, decoded = _behind_layouts(tensor, shared)
    if not isinstance(tensor.layer, Convert) or not _only_decodes(decoded, layouts):
        return None
    stored = _relaid(decoded.sources[0], layouts)
    if tensor.type.quantization is not None and tensor.type != stored.type:
        return None  # skipping the floats would break ties in another way
    return _remade(tensor, tensor.layer, stored, decoded)


def fold_scale(tensor: Tensor, shared: Container[Tensor]) -> Tensor | None:
    """A constant scale before a softmax becomes part of its beta."""
    layouts, scaled = _behind_layouts(tensor, shared)
    softmax, scale = _normaliser_of(tensor), scaled.layer
    if not (softmax and isinstance(scale, Scale) and _is_wide(scaled)):
        return None
    # Beta leaves -inf excluded, where a negative or zero factor makes it +inf or NaN.
    if scale.factor <= 0 and not scale.keeps_infinities and not _is_dequantized(scaled.sources[0]):
        return None
    beta = softmax.beta * scale.factor + 0.0
    if beta and not MIN_BETA <= abs(beta) <= MAX_BETA:
        return None
    return _remade(tensor, _changed(tensor, beta=beta), _relaid(scaled.sources[0], layouts), scaled)


def fold_decoder(tensor: Tensor, shared: Container[Tensor]) -> Tensor | None:
    """A softmax decodes its own input, in place of a dequantize or a widening cast."""
    layouts, decoded = _behind_layouts(tensor, shared)
    if tensor.layer is None or not _normaliser_of(tensor) or not _only_decodes(decoded, layouts):
        return None
    if decoded.type.dtype == FLOAT64 and not _softmax_of(tensor):  # the others' results take the input's precision
        return None
    return _remade(tensor, tensor.layer, _relaid(decoded.sources[0], layouts), decoded)


def fold_bias(tensor: Tensor, shared: Container[Tensor]) -> Tensor | None:
    """An addition before a softmax becomes its bias."""
    layer, core, summed = tensor.layer, _dense_normaliser_of(tensor), tensor.sources[0]
    addends = operands_of(summed, "add")
    if not (core and addends and isinstance(layer, Planned)) or layer.takes("bias"):
        return None
    full = [place for place, each in enumerate(addends) if isinstance(each, Tensor) and each.type == summed.type]
    if not full or not _is_wide(summed) or core.beta <= 0:
        return None
    place = max(full, key=lambda each: isinstance(addends[each].layer, (Scale, Convert)))  # those fold next
    x, bias = addends[place], addends[1 - place]
    if core.beta != 1 and isinstance(bias, Tensor):
        bias = Tensor.made_by(Scale(core.beta), (bias,), summed.name)
    elif core.beta != 1:
        with np.errstate(over="ignore"):
            bias = np.asarray(bias * core.beta, bias.dtype)
    return _with_operand(tensor, layer, x, "bias", bias)


def fold_fill(tensor: Tensor, shared: Container[Tensor]) -> Tensor | None:
    """A `masked_fill` before a softmax becomes its mask."""
    layer, core, filled = tensor.layer, _dense_normaliser_of(tensor), tensor.sources[0]
    operands = operands_of(filled, "where")
    if not (core and operands and isinstance(layer, Planned)) or layer.takes("mask"):
        return None
    mask, where_set = operands[0], not isinstance(operands[1], Tensor)
    value, x = operands[1:] if where_set else operands[:0:-1]
    if isinstance(value, Tensor) or value.size != 1 or not isinstance(x, Tensor) or x.type != filled.type:
        return None
    logit = core.beta * float(value.item())
    if not logit < np.inf or core.beta <= 0 or isinstance(core, CrossEntropyDescriptor):
        return None
    if layer.takes("bias") and logit != -np.inf:  # it would be added to the filled entries too
        return None
    while (found := _flags_behind(mask)) is not None:
        mask, where_set = found[0], where_set != found[1]
    return _with_operand(tensor, replace(layer, fill=Fill(logit, where_set)), x, "mask", mask)


def fold_ranking(tensor: Tensor, shared: Container[Tensor]) -> Tensor | None:
    """The largest entries of a softmax, or their indices, are a top-k."""
    layer = tensor.layer
    if isinstance(layer, Reduce) and layer.function == "max" and len(layer.axes) == 1:
        return _top_k(tensor, layer.axes[0], 1)
    if isinstance(layer, Order) and layer.largest and not layer.last:
        best = _top_k(tensor, layer.axis, layer.k)
        return best and further_results(best)[0]
    if isinstance(layer, GatherElements) and len(tensor.sources) == 2 and isinstance(tensor.sources[1].layer, Result):
        ranked = tensor.sources[1].sources[0]
        best = _top_k(tensor, layer.axis, _dense_normaliser_of(ranked).k)
        return ranked if best and _ranking_key(best) == _ranking_key(ranked) else None
    return None


def slice_first(tensor: Tensor, shared: Container[Tensor]) -> Tensor | None:
    """A slice moves before a step that treats each entry, or each row that it keeps, alike."""
    source, taken = tensor.sources[0], tensor.layer
    step, softmax = source.layer, _softmax_of(source)
    if not isinstance(taken, Slice) or step is None or source in shared:
        return None
    if softmax and isinstance(step, Planned) and step.takes_only_lead:
        if any(taken.slices[axis] != slice(None) for axis in softmax.axes):
            return None
    elif not isinstance(step, (Elementwise, Convert, Relabel, FlipSign)):
        return None
    if source.type.channel_axis is not None or source.sources[0].type.channel_axis is not None:
        return None
    return _remade(source, step, _remade(tensor, taken, source.sources[0]))


def merge_sign_flips(tensor: Tensor, shared: Container[Tensor]) -> Tensor | None:
    """From int16 to uint16, and back."""
    layouts, unsigned = _behind_layouts(tensor, shared)
    quantization = tensor.type.quantization
    if not (isinstance(tensor.layer, FlipSign) and isinstance(unsigned.layer, FlipSign) and quantization):
        return None
    if layouts and unsigned.sources[0].type.channel_axis is not None:
        return None
    return _remade(tensor, Relabel(quantization), _relaid(unsigned.sources[0], layouts), unsigned)


def fold_attention_decoders(tensor: Tensor, shared: Container[Tensor]) -> Tensor | None:
    """Likewise for any of attention's q, k and v."""
    if tensor.layer is None or not _is_attention(tensor):
        return None
    for place, decoded in enumerate(tensor.sources[:3]):
        if _only_decodes(decoded, []) and _suits_attention(decoded.sources[0]):
            sources = (*tensor.sources[:place], decoded.sources[0], *tensor.sources[place + 1 :])
            return Tensor.made_by(tensor.layer, sources, tensor.name, (*tensor.fused, decoded.name, *decoded.fused))
    return None


def fold_logarithm(tensor: Tensor, shared: Container[Tensor]) -> Tensor | None:
    """Softmax then log is log-softmax, and log-softmax then exp is softmax."""
    layouts, result = _behind_layouts(tensor, shared)
    softmax = _softmax_of(result)
    if not (softmax and isinstance(tensor.layer, Exp if softmax.log else Log)):
        return None
    if not _is_wide(result) or _epsilon_of(result) > _NEGLIGIBLE_EPSILON:
        return None
    return _relaid(_remade(result, _changed(result, log=not softmax.log), result.sources[0], tensor), layouts)


def fold_encoder(tensor: Tensor, shared: Container[Tensor]) -> Tensor | None:
    """A softmax, or attention, encodes its own result, in place of a quantize or a narrowing cast."""
    layouts, result = _behind_layouts(tensor, shared)
    convert = tensor.layer
    encodes = _softmax_of(result) or (_is_attention(result) and _suits_attention(tensor))
    if not (encodes and isinstance(convert, Convert)) or result in shared:
        return None
    if not _is_wide(result) or convert.dtype == FLOAT64 or tensor.type.channel_axis is not None:
        return None
    encoding = _changed(result, storage=Storage(convert.dtype, convert.quantization))
    return _relaid(_remade(result, encoding, result.sources[0], tensor), layouts)


def absorb_layouts(tensor: Tensor, shared: Container[Tensor]) -> Tensor | None:
    """Transposes, or reshapes, on both sides of a softmax become its axes."""
    result = tensor.sources[0]
    softmax = _softmax_of(result)  # any other operand would have to move with the axes
    if not (softmax and isinstance(result.layer, Planned) and result.layer.takes_only_lead) or result in shared:
        return None
    moved = result.sources[0]
    before, after = moved.layer, tensor.layer
    axes: tuple[int, ...] | None = None
    if isinstance(before, Transpose) and isinstance(after, Transpose):
        axes = tuple(sorted(before.order[axis] for axis in softmax.axes))
        after = Transpose(tuple(before.order[axis] for axis in after.order))
    elif isinstance(before, Reshape) and isinstance(after, Reshape):
        axes = _same_rows(before.sizes, softmax.axes, moved.sources[0].type.sizes)
    if axes is None or after is None:
        return None
    direct = _remade(result, _changed(result, axes=axes), moved.sources[0], moved)
    if drop_identity(_remade(tensor, after, direct), shared) is direct:
        return replace(direct, fused=(*direct.fused, tensor.name, *tensor.fused))
    return _remade(tensor, after, direct)


PASSES: tuple[Pass, ...] = (
    drop_identity,
    merge_layouts,
    fold_scale,
    fold_decoder,
    fold_bias,
    fold_fill,
    fold_ranking,
    slice_first,
    merge_sign_flips,
    fold_attention_decoders,
    fold_logarithm,
    fold_encoder,
    absorb_layouts,
    merge_conversions,
)


def optimize(graph: Graph, passes: Sequence[Pass] = PASSES) -> Graph:
    """Apply the passes until none has more to offer."""
    for stage in (written_out.PASSES, passes):
        while (improved := _sweep(graph, stage)) is not None:
            graph = improved
    return graph


def _sweep(graph: Graph, passes: Sequence[Pass]) -> Graph | None:
    latest = {tensor: tensor for tensor in graph.inputs.values()}
    shared: set[Tensor] = set()
    rankings: dict[object, Tensor] = {}
    changed = False
    for original in graph.layers:
        tensor = replace(original, sources=tuple(latest[source] for source in original.sources))
        while tensor.sources and (better := next(filter(None, (each(tensor, shared) for each in passes)), None)):
            tensor, changed = better, True
        key = _ranking_key(tensor)
        if key is not None and tensor is not rankings.setdefault(key, tensor):  # such as a maximum and its index
            tensor, changed = rankings[key], True
        latest[original] = tensor
        if graph.readers[original] > 1:
            shared.add(tensor)
    return Graph(graph.inputs, {name: latest[tensor] for name, tensor in graph.outputs.items()}) if changed else None


def _softmax_of(tensor: Tensor) -> SoftmaxDescriptor | None:
    """The softmax or log-softmax that makes `tensor`, with or without a bias or an index."""
    core = tensor.layer.core if isinstance(tensor.layer, Planned) else None
    return core if isinstance(core, SoftmaxDescriptor) else None


def _normaliser_of(tensor: Tensor) -> Any:
    """Likewise, any operation on the distribution of its one tensor of logits."""
    core = tensor.layer.core if isinstance(tensor.layer, Planned) else None
    return (
        core
        if isinstance(core, (SoftmaxDescriptor, LogSumExpDescriptor, TopKDescriptor, CrossEntropyDescriptor))
        else None
    )


def _dense_normaliser_of(tensor: Tensor) -> Any:
    return None if isinstance(tensor.layer, Planned) and tensor.layer.planned else _normaliser_of(tensor)


def _with_operand(tensor: Tensor, layer: Planned, x: Tensor, name: str, operand: Any) -> Tensor:
    """`tensor` on `x` and one more operand, which take the place of the step before it."""
    added, absorbed = [operand] if isinstance(operand, Tensor) else [], tensor.sources[0]
    fused = (*tensor.fused, absorbed.name, *absorbed.fused)
    layer = layer.with_operand(name, None if added else operand)
    return Tensor.made_by(layer, (x, *tensor.sources[1:], *added), tensor.name, fused)


def _flags_behind(mask: Any) -> tuple[Tensor, bool] | None:
    """The booleans or integers that `mask` is made of in one step, and whether that step inverts them."""
    if not isinstance(mask, Tensor) or len(mask.sources) != 1 or mask.sources[0].type.is_real:
        return None
    (flags,), compared = mask.sources, operands_of(mask, "equal") or []
    is_zero = [
        each.size == 1 and each.ndim <= flags.type.rank and not each.any() for each in compared if each is not flags
    ]
    if any(is_zero) or operands_of(mask, "not"):
        return flags, True
    return (flags, False) if isinstance(mask.layer, Cast) and BOOL in (mask.type.dtype, flags.type.dtype) else None


def _top_k(tensor: Tensor, axis: int, k: int) -> Tensor | None:
    """In place of `tensor`, if its first source is a softmax along `axis`."""
    result = tensor.sources[0]
    layer, softmax = result.layer, _softmax_of(result)
    if not (softmax and isinstance(layer, Planned) and _dense_normaliser_of(result) and _is_wide(result)):
        return None
    if softmax.axes != (axis,) or result.type.sizes[axis] == 0:
        return None
    plain = TopKDescriptor(softmax.axes, softmax.beta, k, softmax.log)
    core = plain.stored_as(result.sources[0].info, Storage(result.type.dtype), INT64)
    layer = replace(layer, descriptor=core, ties_zeros=k > 1 and not softmax.log)
    return Tensor.made_by(layer, result.sources, tensor.name, (*tensor.fused, result.name, *result.fused))


def _ranking_key(tensor: Tensor) -> object | None:
    """Equal for two top-k layers that give the same results."""
    layer = tensor.layer
    if not isinstance(layer, Planned) or not isinstance(layer.core, TopKDescriptor):
        return None
    constants = tuple((name, id(array)) for name, array in layer.constants.items())
    storages = layer.descriptor.result_storages(tensor.sources[0].info)
    return layer.descriptor, storages, layer.names, tensor.sources, constants, layer.fill, layer.ties_zeros


def _is_attention(tensor: Tensor) -> bool:
    return isinstance(tensor.layer, Planned) and isinstance(tensor.layer.core, AttentionDescriptor)


def _suits_attention(tensor: Tensor) -> bool:
    return is_taken(tensor.type.dtype, tensor.type.channel_axis)


def _epsilon_of(tensor: Tensor) -> float:
    descriptor = tensor.layer.descriptor if isinstance(tensor.layer, Planned) else None
    return descriptor.epsilon if isinstance(descriptor, ScatterDescriptor) else 0.0


def _changed(tensor: Tensor, **attributes: Any) -> Layer:
    assert isinstance(tensor.layer, Planned)
    return tensor.layer.changed(**attributes)


def _remade(tensor: Tensor, layer: Layer, source: Tensor, absorbed: Tensor | None = None) -> Tensor:
    """`tensor` with another layer and first source, now also doing the work of `absorbed`."""
    fused = tensor.fused if absorbed is None else (*tensor.fused, absorbed.name, *absorbed.fused)
    return Tensor.made_by(layer, (source, *tensor.sources[1:]), tensor.name, fused)


def _behind_layouts(tensor: Tensor, shared: Container[Tensor]) -> tuple[list[Tensor], Tensor]:
    """The reshapes and transposes that lead only to `tensor`, in order, and the tensor that they start from."""
    layouts: list[Tensor] = []
    source = tensor.sources[0]
    while len(layouts) < _MAX_LAYOUTS and (
        isinstance(source.layer, Reshape) or (isinstance(source.layer, Transpose) and source not in shared)
    ):
        layouts.insert(0, source)
        source = source.sources[0]
    return layouts, source


def _relaid(source: Tensor, layouts: Sequence[Tensor]) -> Tensor:
    for layout in layouts:
        assert layout.layer is not None
        source = _remade(layout, layout.layer, source)
    return source


def _is_wide(tensor: Tensor) -> bool:
    return tensor.type.dtype in (FLOAT32, FLOAT64)


def _is_dequantized(tensor: Tensor) -> bool:
    return isinstance(tensor.layer, Convert) and not is_float(tensor.sources[0].type.dtype)


def _only_decodes(tensor: Tensor, layouts: Sequence[Tensor]) -> bool:
    """Whether `tensor` is its source's reals, and that source can pass through `layouts` in its place."""
    if not isinstance(tensor.layer, Convert) or not _is_wide(tensor):
        return False
    stored = tensor.sources[0].type
    reshaped = any(isinstance(layout.layer, Reshape) for layout in layouts)
    return stored.dtype != FLOAT64 and not (reshaped and stored.channel_axis is not None)


def _same_rows(sizes: Sequence[Size], axes: Sequence[int], other: Sequence[Size]) -> tuple[int, ...] | None:
    """The axes of the shape `other` that span the same elements as `axes` of `sizes`."""
    first, end = (axes[0], axes[-1] + 1) if axes else (0, 0)
    if end - first != len(axes) or product(sizes) != product(other) or 0 in sizes:
        return None
    starts = [product(other[:axis]) for axis in range(len(other) + 1)]
    start, stop = product(sizes[:first]), product(sizes[:end])
    if start not in starts or stop not in starts:
        return None
    return tuple(axis for axis in range(starts.index(start), starts.index(stop)) if other[axis] != 1)
