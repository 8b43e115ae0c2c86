"""The rule for a norm that is written out in arithmetic. It starts from the root of `mean(d²) + epsilon`."""

from __future__ import annotations

import onnx_ir as ir

from ...nodes import attribute_of, input_of, operator_of
from ..editor import Editor, Value
from ..rule import Declined, Rule
from .norm import Norm, check, is_row, new_norm, require_rows


def _take(editor: Editor, root: ir.Node) -> str | None:
    variance, epsilon = _variance_and_epsilon(editor, input_of(root, 0))
    deviations = variance and _squared(editor, input_of(variance, 0))
    last = deviations and _division(editor, deviations, root.outputs[0])
    if variance is None or last is None:
        return None
    _require_row_mean(editor, variance)
    mean = _subtracted_mean(editor, deviations)
    if mean is not None:
        _require_row_mean(editor, mean)
    norm = Norm(mean is not None, deviations if mean is None else _source(editor, mean.inputs[0]), epsilon)
    shape = editor.facts.shapes.get(norm.x)
    length = shape[-1] if shape else None
    if shape is None or not isinstance(length, int):
        raise Declined("the length of its rows is not known")
    if len(editor.facts.shapes.get(last.outputs[0], ())) != len(shape):
        raise Declined("its constants add axes to it")
    last, weight = _then(editor, last, "Mul", norm.x, length)
    last, bias = _then(editor, last, "Add", norm.x, length) if norm.centres else (last, None)
    norm = norm._replace(weight=weight, bias=bias)
    check(editor, norm, length)
    ours = new_norm(editor, norm)
    if not {root, variance, mean or root} <= editor.unneeded_without(last, [ours]):
        raise Declined("something else reads its mean or its deviation")
    editor.replace(last, [ours])
    return norm.detail


def _is_copy(editor: Editor, node: ir.Node | None) -> bool:
    if node is None or operator_of(node) not in ("Identity", "Cast"):
        return False
    code = editor.facts.types.get(node.inputs[0])
    return code is not None and code == editor.facts.types.get(node.outputs[0])


def _source(editor: Editor, value: Value) -> Value:
    """`value`, from before the nodes that change nothing."""
    while _is_copy(editor, editor.producer(value)):
        value = value.producer().inputs[0]
    return value


def _writer(editor: Editor, value: Value, *operators: str) -> ir.Node | None:
    return editor.producer(_source(editor, value), *operators)


def _readers(editor: Editor, value: Value) -> list[ir.Node]:
    """Those of `value` and of its copies."""
    found, pending = [], editor.readers(value)
    while pending:
        node = pending.pop()
        if _is_copy(editor, node):
            pending += editor.readers(node.outputs[0])
        else:
            found.append(node)
    return found


def _operands(editor: Editor, node: ir.Node) -> list[Value]:
    return [_source(editor, value) for value in node.inputs]


def _variance_and_epsilon(editor: Editor, value: Value) -> tuple[ir.Node | None, float]:
    total = _writer(editor, value, "Add")
    for first, second in (total.inputs, total.inputs[::-1]) if total else ():
        variance, epsilon = _writer(editor, first, "ReduceMean"), editor.facts.number(second)
        if variance is not None and epsilon is not None:
            return variance, epsilon
    return None, 0


def _squared(editor: Editor, value: Value) -> Value:
    """What `value` is the square of, or None."""
    node = _writer(editor, value, "Pow", "Mul")
    if node is None or len(node.inputs) != 2:
        return None
    first, second = _operands(editor, node)
    return first if (editor.facts.number(second) == 2 if node.op_type == "Pow" else first is second) else None


def _division(editor: Editor, deviations: Value, root: Value) -> ir.Node | None:
    """The node that gives `deviations / root`."""
    for node in _readers(editor, root):
        operator, operands = operator_of(node), _operands(editor, node)
        divides = operator == "Div" and operands[1] is root
        if divides and _are_same(editor, operands[0], deviations):
            return node
        if operator == "Reciprocal" or (divides and editor.facts.number(operands[0]) == 1):
            for product in _readers(editor, node.outputs[0]):
                others = [each for each in _operands(editor, product) if each is not node.outputs[0]]
                if operator_of(product) == "Mul" and others and _are_same(editor, others[0], deviations):
                    return product
    return None


def _are_same(editor: Editor, first: Value, second: Value) -> bool:
    """Some models subtract the mean twice over."""
    one, other = editor.producer(first, "Sub"), editor.producer(second, "Sub")
    return first is second or bool(one and other and _operands(editor, one) == _operands(editor, other))


def _subtracted_mean(editor: Editor, deviations: Value) -> ir.Node | None:
    difference = editor.producer(deviations, "Sub")
    if difference is None:
        return None
    x, subtracted = _operands(editor, difference)
    mean = editor.producer(subtracted, "ReduceMean")
    return mean if mean is not None and _source(editor, input_of(mean, 0)) is x else None


def _require_row_mean(editor: Editor, mean: ir.Node) -> None:
    """The axes are an attribute until opset 18."""
    given = editor.facts.values.get(input_of(mean, 1))
    axes = attribute_of(mean, "axes", "INTS", None) if given is None else given.ravel().tolist()
    require_rows(editor, mean.inputs[0], axes)
    if not attribute_of(mean, "keepdims", default=1):
        raise Declined("its mean drops the last axis")


def _then(editor: Editor, last: ir.Node, operator: str, x: Value, length: int) -> tuple[ir.Node, Value]:
    """The `operator` that alone reads the result of `last`, and the row that it applies. Or else `last` and None."""
    value = last.outputs[0]
    while len(readers := editor.readers(value)) == 1 and not value.is_graph_output():
        (node,) = readers
        if not _is_copy(editor, node):
            others = [each for each in node.inputs if each is not value]
            if operator_of(node) == operator and others and is_row(editor, others[0], x, length):
                return node, others[0]
            break
        value = node.outputs[0]
    return last, None


RULE = Rule(("Sqrt",), "taken", _take)
