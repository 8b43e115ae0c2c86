"""Operators on constants and shapes, worked out before a run. Sizes that vary stay as formulas."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...core.arrays import HostArray
from ...core.errors import ArgumentError, SizeLimitError
from ...graph.sizes import Size, Varying, quotient
from ..dtypes import dtype_of
from .evaluation import MAX_ELEMENTS, Evaluation, may_be_negative
from .layouts import RESHAPES, slices_of

_PLAIN_CONSTANTS = {
    "value_float": ("FLOAT", np.float32),
    "value_floats": ("FLOATS", np.float32),
    "value_int": ("INT", np.int64),
    "value_ints": ("INTS", np.int64),
}


def evaluate(node: Evaluation) -> HostArray:
    """The result of one of `RULES`. NumPy's complaints about a model's constants are mistakes in the model."""
    try:
        with np.errstate(all="ignore"):
            return _settled(RULES[node.operator](node))
    except ArgumentError:
        raise
    except (ValueError, LookupError, TypeError, ArithmeticError) as error:
        raise ArgumentError(f"its constants do not fit together: {error}") from error


def shape_value(node: Evaluation, sizes: Sequence[Size]) -> HostArray:
    """The result of a Shape, whose input has these sizes."""
    return _settled(np.array(sizes[node.attribute("start", default=0) : node.attribute("end", default=None)], object))


def _settled(values: Any) -> HostArray:
    array = np.asarray(values)
    if array.dtype != object:
        return array
    known = [size for size in array.flat if not isinstance(size, Varying)]
    if not all(-(2**63) <= size < 2**63 for size in known):  # objects do not wrap, so squaring them would never end
        raise SizeLimitError("its result is past the limit of int64")
    return array.astype(np.int64) if len(known) == array.size else array


def _refuse_large(elements: int, error: type[ArgumentError] = ArgumentError) -> None:
    if elements > MAX_ELEMENTS:
        raise error(f"its result is past the limit of {MAX_ELEMENTS} elements")


def _constant(node: Evaluation) -> HostArray:
    for name, (kind, dtype) in _PLAIN_CONSTANTS.items():
        if (value := node.attribute(name, kind, None)) is not None:
            return np.array(value, dtype)
    return node.file.read(node.attribute("value", "TENSOR"))


def _constant_of_shape(node: Evaluation) -> HostArray:
    given = node.attribute("value", "TENSOR", None)
    value = np.float32(0) if given is None else node.file.read(given).reshape(())
    return node.charged(np.broadcast_to(value, node.integers(0)))


def _expand(node: Evaluation) -> HostArray:
    x = node.constant(0)
    return node.charged(np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(node.integers(1)))))


def _reshape(node: Evaluation) -> HostArray:
    x: Any = node.constant(0)
    reshaped: HostArray = (x if x.flags.c_contiguous else node.charged(x)).reshape(
        RESHAPES[node.operator](node, x.shape)
    )
    return reshaped


def _cast(node: Evaluation, dtype: Any) -> HostArray:
    x = node.constant(0)
    if x.dtype == object and (dtype.kind not in "iu" or dtype.itemsize < 4):
        raise ArgumentError(f"it casts a size that varies to {dtype}; only integers of 32 bits or more can hold one")
    return x if x.dtype in (dtype, object) else node.charged(x).astype(dtype)


def _dequantize(node: Evaluation) -> HostArray:
    scale, zero_point = node.small(1), 0 if node.value(2) is None else node.small(2).item()
    code = node.attribute("output_dtype", default=0)
    reals = (node.charged(node.constant(0)).astype(np.float64) - zero_point) * float(scale.item())
    return np.asarray(reals, dtype_of(code) if code else scale.dtype)


def _gather(node: Evaluation) -> Any:
    result = np.take(node.small(0), node.small(1), node.attribute("axis", default=0))
    _refuse_large(np.size(result))
    return result


def _concat(node: Evaluation) -> HostArray:
    parts = [node.small(position) for position in range(len(node.values))]
    # A few nodes can double a shape without end, so such a model is not handed on to ONNX Runtime.
    are_shapes = all(part.ndim == 1 and part.dtype.kind in "iO" for part in parts)
    _refuse_large(sum(part.size for part in parts), SizeLimitError if are_shapes else ArgumentError)
    return np.concatenate(parts, node.attribute("axis"))


def _broadcasting(node: Evaluation, count: int) -> list[HostArray]:
    operands = [node.small(position) for position in range(count)]
    _refuse_large(np.broadcast(*operands).size)
    return operands


def _arithmetic(on_numbers: Callable[..., Any], on_sizes: Callable[..., Any], node: Evaluation) -> Any:
    """`on_sizes` takes the node and two sizes, of which one varies."""
    left, right = _broadcasting(node, 2)
    if object not in (left.dtype, right.dtype):
        return on_numbers(left, right)

    def on_each(a: Size, b: Size) -> Any:
        if Varying in (type(a), type(b)):
            return on_sizes(node, a, b)
        return np.asarray(on_numbers(np.array(a, object), np.array(b, object))).item()

    return np.frompyfunc(on_each, 2, 1)(left, right)


def _divide(left: HostArray, right: HostArray) -> Any:
    """ONNX divides integers toward zero."""
    if left.dtype.kind not in "iuO":
        return left / right
    return np.sign(left) * np.sign(right) * (abs(left) // abs(right))


def _no_formula(node: Evaluation, left: Size, right: Size) -> Size:
    return node.without_formula(left, right)


def _is_negative(*sizes: Size) -> bool:
    return any(not isinstance(size, Varying) and size < 0 for size in sizes)


def _multiply_sizes(node: Evaluation, left: Size, right: Size) -> Size:
    return node.without_formula(left, right) if _is_negative(left, right) else left * right


def _divide_sizes(node: Evaluation, left: Size, right: Size) -> Size:
    exact = None if _is_negative(left, right) else quotient(left, right)
    return exact if exact is not None and _is_whole(exact) else node.without_formula(left, right)


def _is_whole(size: Size) -> bool:
    """Whether its formula alone shows that."""
    return not isinstance(size, Varying) or (size.factor.denominator == 1 and all(n > 0 for _, n in size.powers))


def _equal_sizes(node: Evaluation, left: Size, right: Size) -> bool:
    """PyTorch's `expand` asks which sizes are -1."""
    if left != right and (not _is_negative(left, right) or (may_be_negative(left) and may_be_negative(right))):
        raise ArgumentError("its result would depend on a size that varies")
    return left == right


RULES: dict[str, Callable[[Evaluation], Any]] = {
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Identity": lambda node: node.constant(0),
    "Expand": _expand,
    **dict.fromkeys(RESHAPES, _reshape),
    "Slice": lambda node: node.small(0)[slices_of(node, node.small(0).shape)],
    "Gather": _gather,
    "Concat": _concat,
    "Cast": lambda node: _cast(node, dtype_of(node.attribute("to"))),
    "CastLike": lambda node: _cast(node, node.constant(1).dtype),
    "DequantizeLinear": _dequantize,
    "Add": partial(_arithmetic, np.add, _no_formula),
    "Sub": partial(_arithmetic, np.subtract, _no_formula),
    "Mul": partial(_arithmetic, np.multiply, _multiply_sizes),
    "Div": partial(_arithmetic, _divide, _divide_sizes),
    "Mod": lambda node: (np.fmod if node.attribute("fmod", default=0) else np.mod)(*_broadcasting(node, 2)),
    "Equal": lambda node: np.asarray(_arithmetic(np.equal, _equal_sizes, node), bool),
    "Where": lambda node: np.where(*_broadcasting(node, 3)),
    "Not": lambda node: np.logical_not(node.charged(node.constant(0))),
    "And": lambda node: np.logical_and(*_broadcasting(node, 2)),
    "Or": lambda node: np.logical_or(*_broadcasting(node, 2)),
    "Pow": lambda node: np.float_power(*_broadcasting(node, 2)).astype(node.small(0).dtype),
    "Sqrt": lambda node: np.sqrt(node.small(0)),
    "Reciprocal": lambda node: np.reciprocal(node.small(0)),
}
"""By the name of a standard operator."""
