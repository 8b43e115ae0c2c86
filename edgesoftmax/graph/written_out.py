"""Passes that recognise a softmax, a log-softmax or a logsumexp in its single steps. They run before all others."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace
from typing import Any

from ..descriptors.logsumexp import LogSumExpDescriptor
from ..descriptors.rows import DenseDescriptor
from ..descriptors.softmax import SoftmaxDescriptor
from ..descriptors.storage import Storage
from .array_layers import Expand, Pointwise, Reduce
from .layers import Convert, Exp, Log, Reshape
from .planned import Planned
from .sizes import Size
from .structure import Tensor

_MAX_STEPS = 4  # how many reshapes and expansions may lie between a row's number and its use


def drop_expansions(tensor: Tensor, shared: Container[Tensor]) -> Tensor | None:
    """An operand that would broadcast by itself."""
    for place, source in enumerate(tensor.sources if isinstance(tensor.layer, Pointwise) else ()):
        if tensor.layer is not None and isinstance(source.layer, Expand):
            sources = (*tensor.sources[:place], source.sources[0], *tensor.sources[place + 1 :])
            direct = Tensor.made_by(tensor.layer, sources, tensor.name, (*tensor.fused, source.name))
            if direct.type == tensor.type:
                return direct
    return None


def find_softmax(tensor: Tensor, shared: Container[Tensor]) -> Tensor | None:
    """`exp(x) / sum(exp(x))`."""
    terms, divisor = operands_of(tensor, "div") or (None, None)
    if not isinstance(terms, Tensor) or not isinstance(terms.layer, Exp):
        return None
    total = _row_number(divisor, tensor)
    if total is None or (axes := _reduced_axes(total, "sum", terms)) is None:
        return None
    return _softmax(tensor, terms.sources[0], axes, False, terms, total)


def find_logsumexp(tensor: Tensor, shared: Container[Tensor]) -> Tensor | None:
    """`log(sum(exp(x)))`."""
    steps, total = _behind_spreading(tensor.sources[0])
    if not isinstance(tensor.layer, Log) or not isinstance(total.layer, Reduce) or total.layer.function != "sum":
        return None
    terms = total.sources[0]
    if not isinstance(terms.layer, Exp):
        return None
    result = _planned(LogSumExpDescriptor(total.layer.axes, 1.0, True), terms.sources[0], tensor, terms, total)
    if result.type != total.type:  # 16-bit floats
        result = Tensor.made_by(Convert(total.type.dtype), (result,), tensor.name)
    return _spread(result, steps)


def find_log_softmax(tensor: Tensor, shared: Container[Tensor]) -> Tensor | None:
    """`x - logsumexp(x)`."""
    x, subtrahend = operands_of(tensor, "sub") or (None, None)
    total = _row_number(subtrahend, tensor)
    core = None if total is None else _plain(total, LogSumExpDescriptor)
    if total is None or core is None or core.beta != 1 or total.sources[0] is not x:
        return None
    return _softmax(tensor, total.sources[0], core.axes, True, total)


def drop_shift(tensor: Tensor, shared: Container[Tensor]) -> Tensor | None:
    """A softmax subtracts the maximum by itself."""
    core = _plain(tensor, SoftmaxDescriptor)
    if core is None or core.beta <= 0 or (found := _shifted(tensor.sources[0], core.axes)) is None:
        return None
    x, maximum = found
    return replace(tensor, sources=(x,), fused=(*tensor.fused, *_names(tensor.sources[0], maximum)))


def drop_shift_of_logsumexp(tensor: Tensor, shared: Container[Tensor]) -> Tensor | None:
    """`max(x) + logsumexp(x - max(x))`."""
    operands = operands_of(tensor, "add") or []
    for addend, other in zip(operands, operands[::-1]):
        if not (isinstance(addend, Tensor) and isinstance(other, Tensor) and addend.type == other.type == tensor.type):
            return None
        steps, total = _behind_spreading(addend)
        core = _plain(total, LogSumExpDescriptor)
        found = _shifted(total.sources[0], core.axes) if core and core.beta == 1 else None
        other_steps, maximum = _behind_spreading(other)
        only_reshapes = all(isinstance(step.layer, Reshape) for step in (*steps, *other_steps))
        if found is not None and found[1] is maximum and only_reshapes:
            fused = (*total.fused, *_names(total.sources[0], maximum, tensor))
            return _spread(replace(total, sources=(found[0],), fused=fused), steps)
    return None


PASSES = (drop_expansions, find_softmax, find_logsumexp, find_log_softmax, drop_shift, drop_shift_of_logsumexp)


def operands_of(tensor: Tensor, function: str) -> list[Any] | None:
    """Each is a tensor or a constant. None unless that function makes `tensor`."""
    layer = tensor.layer
    return layer.operands(tensor.sources) if isinstance(layer, Pointwise) and layer.function == function else None


def _plain(tensor: Tensor, kind: type[DenseDescriptor]) -> Any:
    layer = tensor.layer
    is_plain = isinstance(layer, Planned) and layer.takes_only_lead and type(layer.descriptor) is kind
    return layer.descriptor if isinstance(layer, Planned) and is_plain else None


def _behind_spreading(tensor: Tensor) -> tuple[list[Tensor], Tensor]:
    """The reshapes and expansions that end in `tensor`, in order, and the tensor that they start from."""
    steps: list[Tensor] = []
    while len(steps) < _MAX_STEPS and isinstance(tensor.layer, (Reshape, Expand)):
        steps.insert(0, tensor)
        tensor = tensor.sources[0]
    return steps, tensor


def _spread(tensor: Tensor, steps: list[Tensor]) -> Tensor:
    for step in steps:
        assert step.layer is not None
        tensor = Tensor.made_by(step.layer, (tensor,), step.name)
    return tensor


def _row_number(operand: Any, result: Tensor) -> Tensor | None:
    """The reduction behind an operand of `result`, if each of its numbers meets the row that it came from."""
    if not isinstance(operand, Tensor):
        return None
    steps, number = _behind_spreading(operand)
    if isinstance(number.layer, Convert) and _plain(number.sources[0], LogSumExpDescriptor):
        number = number.sources[0]
    core = _plain(number, LogSumExpDescriptor)
    axes = number.layer.axes if isinstance(number.layer, Reduce) else core.axes if core else None
    if axes is None or number.sources[0].type != result.type:
        return None
    expansions = [step for step in steps if isinstance(step.layer, Expand)]
    if steps[len(steps) - len(expansions) :] != expansions:
        return None
    sizes: tuple[Size, ...] = (expansions[0].sources[0] if expansions else operand).type.sizes
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(result.type.sizes))
    return number if (1,) * (len(kept) - len(sizes)) + sizes == kept else None


def _reduced_axes(number: Tensor, function: str, x: Any) -> tuple[int, ...] | None:
    layer = number.layer
    return layer.axes if isinstance(layer, Reduce) and layer.function == function and number.sources[0] is x else None


def _shifted(tensor: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Tensor] | None:
    """`x` and its maximum over `axes`, if `tensor` is their difference."""
    x, subtrahend = operands_of(tensor, "sub") or (None, None)
    maximum = _row_number(subtrahend, tensor)
    return (maximum.sources[0], maximum) if maximum and _reduced_axes(maximum, "max", x) == axes else None


def _softmax(tensor: Tensor, x: Tensor, axes: tuple[int, ...], log: bool, *absorbed: Tensor) -> Tensor:
    return _planned(SoftmaxDescriptor(axes, 1.0, log, storage=Storage(tensor.type.dtype)), x, tensor, *absorbed)


def _planned(descriptor: DenseDescriptor, x: Tensor, tensor: Tensor, *absorbed: Tensor) -> Tensor:
    return Tensor.made_by(Planned(descriptor, ("x",), {}), (x,), tensor.name, (*tensor.fused, *_names(*absorbed)))


def _names(*tensors: Tensor) -> list[str]:
    return [name for tensor in tensors for name in (tensor.name, *tensor.fused)]
