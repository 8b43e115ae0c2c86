"""The forms in which a model multiplies by a constant matrix."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ....core.arrays import HostArray
from ...nodes import MICROSOFT, attribute_of, input_of, operator_of
from ..constants import is_constant, read_constant
from ..editor import Editor, Value
from ..rule import Declined

PRODUCTS = ("MatMul", "Gemm", f"{MICROSOFT}.FusedMatMul")

# Ours rounds each row, and costs a microsecond more for each call. A smaller layer does not win that back.
LEAST_WEIGHTS, LEAST_INPUTS, LEAST_OUTPUTS = 16384, 32, 64


class Product(NamedTuple):
    x: Value
    matrix: Value
    inputs: int
    outputs: int
    is_transposed: bool
    """Whether the matrix is outputs x inputs."""
    factor: float
    bias: HostArray | None

    def read_matrix(self, editor: Editor, factors: HostArray) -> HostArray:
        """As outputs x inputs, times a factor for each output."""
        matrix = read_constant(editor, self.matrix)
        matrix = matrix if self.is_transposed else matrix.T
        if matrix.shape != (self.outputs, self.inputs):
            raise Declined("its weights do not have the shape that the model declares")
        with np.errstate(all="ignore"):
            return matrix if (factors == 1).all() else matrix * factors[:, None]


def find_product(editor: Editor, node: ir.Node) -> Product | None:
    """None unless the second factor is a constant."""
    x, matrix = input_of(node, 0), input_of(node, 1)
    if matrix is not None and matrix.is_initializer() and not is_constant(editor, matrix):
        raise Declined("a run may replace its weights; take them out of the model's inputs")
    if x is None or not is_constant(editor, matrix) or is_constant(editor, x):
        return None
    shape = editor.facts.shapes.get(matrix, ())
    if len(shape) != 2 or not (isinstance(shape[0], int) and isinstance(shape[1], int)):
        raise Declined("its constant is not one matrix")
    if any(attribute_of(node, name, default=0) for name in ("transA", "transBatchA", "transBatchB")):
        raise Declined("it transposes its input")
    is_transposed = bool(attribute_of(node, "transB", default=0))
    inputs, outputs = (shape[1], shape[0]) if is_transposed else (shape[0], shape[1])
    bias = _bias_of_gemm(editor, node, outputs) if operator_of(node) == "Gemm" and input_of(node, 2) else None
    return Product(x, matrix, inputs, outputs, is_transposed, attribute_of(node, "alpha", "FLOAT", 1), bias)


def require_large(inputs: int, outputs: int) -> None:
    if inputs * outputs < LEAST_WEIGHTS or inputs < LEAST_INPUTS or outputs < LEAST_OUTPUTS:
        raise Declined("it is too small to gain")


def as_row(addend: HostArray, rank: int, outputs: int) -> HostArray | None:
    """None unless it adds the same to each row of a result of that rank, and leaves its shape alone."""
    if addend.ndim > rank or addend.size != np.prod(addend.shape[-1:]) or addend.size not in (1, outputs):
        return None
    return np.full(outputs, addend.ravel(), np.float32)


def _bias_of_gemm(editor: Editor, gemm: ir.Node, outputs: int) -> HostArray | None:
    beta = attribute_of(gemm, "beta", "FLOAT", 1)
    row = as_row(read_constant(editor, gemm.inputs[2]), 2, outputs) if is_constant(editor, gemm.inputs[2]) else None
    if row is None:
        raise Declined("what it adds is not one constant row")
    return row * np.float32(beta) if beta else None
