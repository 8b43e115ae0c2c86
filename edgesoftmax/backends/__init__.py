"""What a backend is made of. Another package adds one through the `edgesoftmax.backends` entry point."""

from ..core.descriptors import (
    Descriptor,
    LogSumExpDescriptor,
    Operation,
    SoftmaxDescriptor,
    SoftmaxGradDescriptor,
    TopKDescriptor,
)
from ..core.groups import (
    GroupedDescriptor,
    GroupedLogSumExpDescriptor,
    GroupedSoftmaxDescriptor,
    GroupedSoftmaxGradDescriptor,
    Groups,
)
from .protocols import Backend, Device, Workload
from .registry import available_backends, get_backend, register_backend

__all__ = [
    "Backend",
    "Descriptor",
    "Device",
    "GroupedDescriptor",
    "GroupedLogSumExpDescriptor",
    "GroupedSoftmaxDescriptor",
    "GroupedSoftmaxGradDescriptor",
    "Groups",
    "LogSumExpDescriptor",
    "Operation",
    "SoftmaxDescriptor",
    "SoftmaxGradDescriptor",
    "TopKDescriptor",
    "Workload",
    "available_backends",
    "get_backend",
    "register_backend",
]
