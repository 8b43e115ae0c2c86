"""An operation as a plan of the C library."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from ...core.dtypes import name_of
from ...core.geometry import element_count
from ...core.tensor_info import TensorInfo
from ...descriptors.operands import Extent
from ...descriptors.operation import Operation
from .library import check, constant, ffi, lib, struct, text

OPERAND_SIZE = ffi.sizeof("es_operand")
_FORMS = {Extent.BROADCAST: lib.ES_BROADCAST, Extent.OPEN: lib.ES_WITH_SHAPE}


class NativePlan:
    """Owns an `es_plan`, and the structs that it was created from."""

    def __init__(
        self, operation: Operation, span: tuple[int, int], constants: Sequence[tuple[int, Any]] = (), **fields: Any
    ) -> None:
        """`length` covers the lead's axes in the range `span`. `fields` are further ones of `es_descriptor`.

        Each of `constants` is a role and its data. What that points to, the operation must keep alive.
        """
        descriptor, shape, (first, end) = operation.descriptor, operation.lead.shape, span
        self.operation, self.first_axis, self.end_axis = operation, first, end
        length, inner = element_count(shape[first:end]), element_count(shape[end:])
        if not inner:  # C takes such a tensor as an `outer` of 0, so plan for the shortest rows that it accepts
            length, inner = length if "groups" in fields else fields.get("k", 0), 1
        self.descriptor = struct(
            "es_descriptor",
            op=constant(descriptor.name),
            length=length,
            inner=inner,
            threads=operation.threads,
            **fields,
        )
        check(lib.es_isa_default(ffi.addressof(self.descriptor, "isa")))  # a direct call may plan again later
        self.roles = [constant(role) for role in (*(each.role for each in operation.operands), *descriptor.results)]
        self.forms, self.mask_form = _forms(operation)
        self._infos = [info_struct(info) for info in (*operation.inputs, *operation.outputs)]
        operands: list[Any] = [(OPERAND_SIZE, role, info[0]) for role, info in zip(self.roles, self._infos)]
        for role, data in constants:
            operands.append((OPERAND_SIZE, role, ffi.NULL, data))
        self.operands = ffi.new("es_operand[]", operands)
        created = ffi.new("es_plan **")
        check(lib.es_create_operands(self.descriptor, self.operands, len(operands), ffi.NULL, 0, created))
        self.handle = ffi.gc(created[0], lib.es_destroy)
        self.workspace_size: int = lib.es_workspace_size(self.handle)

    def outer_of(self, shape: tuple[int, ...]) -> int:
        return 0 if 0 in shape[self.end_axis :] else prod(shape[: self.first_axis])

    @property
    def kernel(self) -> str:
        return text(lib.es_kernel_name(self.handle))


def _forms(operation: Operation) -> tuple[list[int], int]:
    """The `es_array_form` of each input and output, and that of a mask."""
    descriptor = operation.descriptor
    if descriptor.operands[descriptor.lead].extent is Extent.OWN:
        return [lib.ES_AS_IT_LIES] * (len(operation.inputs) + len(operation.outputs)), lib.ES_AS_IT_LIES
    forms = [_FORMS.get(operand.extent, lib.ES_IN_C_ORDER) for operand in operation.operands]
    return forms + [lib.ES_IN_C_ORDER] * len(operation.outputs), lib.ES_BROADCAST


def info_struct(info: TensorInfo) -> tuple[Any, ...]:
    """An `es_tensor_info`, followed by the arrays that it points into."""
    fields: dict[str, Any] = {}
    if info.channel_axis is not None and 0 in info.shape:
        fields.update(scale=1.0)  # never read, and C cannot describe channels that hold nothing
    elif info.channel_axis is not None:
        scales, zero_points = ffi.new("double[]", info.scale), ffi.new("int32_t[]", info.zero_point)
        stride = element_count(info.shape[info.channel_axis + 1 :])
        fields.update(channels=len(scales), channel_stride=stride, scales=scales, zero_points=zero_points)
    elif info.scale is not None:
        fields.update(scale=info.scale, zero_point=info.zero_point)
    return struct("es_tensor_info", type=constant(name_of(info.dtype)), **fields), fields
