"""Every operation as a call into the CUDA library."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any

from ...core.dtypes import name_of
from ...core.errors import ArgumentError
from ...core.geometry import element_count, span_of
from ...descriptors.grouped import GroupedDescriptor
from ...descriptors.operands import MASK, Extent, Operand
from ...descriptors.operation import Operation
from ..protocols import DirectCall, DirectWorkload
from .array import DeviceArray, allocate, contiguous_twin, copier, to_host, with_layout
from .direct_call import direct_call
from .dlpack import Elements
from .groups import arrangement_of
from .library import current_device, ffi, lib, walk
from .memory import Allocation, Stream, as_stream, is_capturing
from .native_plan import Job, Launch, Stored, broadcast_strides, constant, native_plan
from .survey import Surveyor

Step = Callable[[], object]

# As in the names of the CPU's kernels.
_TAGS = {"float32": "f32", "float16": "f16", "bfloat16": "bf16", "int8": "q8", "uint8": "q8"}


class CudaWorkload(DirectWorkload):
    """Odd strides, and rows whose axes are not adjacent, go through a contiguous copy on the device."""

    def __init__(self, operation: Operation, attributes: Mapping[str, Any]) -> None:
        self._operation = operation
        descriptor: Any = operation.descriptor
        self._descriptor = descriptor
        source = operation.lead
        axes, rank, shape = descriptor.axes, len(source.shape), source.shape
        self._order: tuple[int, ...] | None = None
        span = span_of(shape, axes)
        if span is None:
            self._order = (*(axis for axis in range(rank) if axis not in axes), *axes)
            shape, span = tuple(shape[axis] for axis in self._order), (rank - len(axes), rank)
        self._span = slice(*span)

        is_grouped = isinstance(descriptor, GroupedDescriptor)
        self._arrangement = arrangement_of(descriptor.groups, None) if is_grouped else None
        roles = (*(operand.role for operand in operation.operands), *descriptor.results)
        self._job = Job(
            constant(descriptor.name),
            tuple(map(Stored.of, roles, (*operation.inputs, *operation.outputs))),
            element_count(shape[self._span]) or 1,  # a plan for an empty tensor never runs, but has a name
            element_count(shape[self._span.stop :]) or 1,
            descriptor.beta,
            descriptor.groups.count if is_grouped else None,
            **attributes,
        )
        family = native_plan(current_device(), self._job).family
        self._kernel = f"{descriptor.name}_{_TAGS[name_of(source.dtype)]}_{family}_cuda"

    @property
    def kernel(self) -> str:
        return self._kernel

    def direct_call(self, any_shape: bool) -> DirectCall | None:
        needs_steps = self._order is not None or self._job.op == lib.ES_CROSS_ENTROPY
        return (
            None if any_shape or needs_steps else direct_call(self._operation, self._direct_launch, self._arrangement)
        )

    def run(
        self,
        inputs: Sequence[DeviceArray],
        outputs: Sequence[DeviceArray],
        mask: DeviceArray | None = None,
        stream: Any = None,
    ) -> None:
        self.bind(inputs, outputs, mask, stream)()

    def bind(
        self,
        inputs: Sequence[DeviceArray],
        outputs: Sequence[DeviceArray],
        mask: DeviceArray | None = None,
        stream: Any = None,
    ) -> Step:
        descriptor, on = self._descriptor, as_stream(stream)
        x = self._in_order(inputs[descriptor.lead])
        device = x._memory.device
        before: list[Step] = []
        after: list[Step] = []

        arrays = [self._readable(*each, x.shape, on, before) for each in zip(self._operation.operands, inputs)]
        if self._job.op == lib.ES_CROSS_ENTROPY:
            before.append(self._targets_check(x, arrays[1], on))
        for output in outputs:
            target = self._in_order(output) if descriptor.in_place else output
            arrays.append(contiguous_twin(target, on))
            if arrays[-1] is not target:
                after.append(copier(arrays[-1], target, on))
        if mask is not None:
            arrays.append(self._readable(MASK, mask, x.shape, on, before))

        launch = self._launch(device, [array._elements for array in arrays])
        workspace = Allocation(device, on, launch.workspace_size)
        addresses = ffi.new("uintptr_t[]", [array._elements.address for array in arrays])
        memories = [workspace, *(array._memory for array in arrays)]
        if self._arrangement is not None:
            self._arrangement.read_on(on)

        def step() -> None:
            for memory in memories:
                memory.use_on(on)
            for each in before:
                each()
            launch.queue(on.handle, addresses, workspace.address)
            for each in after:
                each()

        return step

    def _readable(
        self, operand: Operand, array: DeviceArray, shape: tuple[int, ...], on: Stream, steps: list[Step]
    ) -> DeviceArray:
        """`array` if the kernels take it. Otherwise a buffer, which a new step fills."""
        if operand.extent is not Extent.DERIVED:
            array = self._in_order(array)
        if operand.extent is not Extent.BROADCAST:
            twin = contiguous_twin(array, on)
        elif operand is MASK or self._is_even(array._elements, shape):
            twin = array
        else:  # a bias that does not step evenly along its rows is expanded along them
            sizes = list(array.shape)
            sizes[self._span] = shape[self._span]
            array = with_layout(array, tuple(sizes), broadcast_strides(array._elements))
            twin = allocate(array.shape, array.dtype, array._memory.device, on)
        if twin is not array:
            steps.append(copier(array, twin, on))
        return twin

    def _targets_check(self, x: DeviceArray, targets: DeviceArray, on: Stream) -> Step:
        survey = Surveyor(targets, on)

        def step() -> None:
            # A graph cannot wait for the answer. There, a bad target gives NaN.
            if not is_capturing(x._memory.device, on) and survey(self._job.ignore_index).largest >= self._job.length:
                shaped: Any = x
                self._descriptor.check_values([shaped, to_host(targets, on)])

        return step

    def _launch(self, device: int, arrays: Sequence[Elements]) -> Launch:
        groups, shape = self._arrangement, arrays[self._descriptor.lead].shape
        if groups is not None and groups.device != device:
            raise ArgumentError(f"the groups were planned on cuda:{groups.device}; plan again on cuda:{device}")
        outer = prod(shape[: self._span.start])
        return Launch(device, self._job, outer, shape, arrays, ffi.NULL if groups is None else groups.struct)

    def _is_even(self, bias: Elements, shape: tuple[int, ...]) -> bool:
        """Whether it has one stride along the rows."""
        return walk(shape[self._span], broadcast_strides(bias)[self._span])[0] == 1

    def _direct_launch(self, device: int, arrays: Sequence[Elements]) -> Launch | None:
        shape = arrays[self._descriptor.lead].shape
        for stored, array in zip(self._job.operands, arrays):
            if stored.role == lib.ES_BIAS and not self._is_even(array, shape):
                return None
        return self._launch(device, arrays)

    def _in_order(self, array: DeviceArray) -> DeviceArray:
        if self._order is None:
            return array
        shape, strides = (tuple(part[axis] for axis in self._order) for part in (array.shape, array._elements.strides))
        return with_layout(array, shape, strides)
