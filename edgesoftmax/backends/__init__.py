"""What a backend is made of. Another package adds one through the `edgesoftmax.backends` entry point."""

from ..core.groups import Groups
from ..descriptors.base import Descriptor
from ..descriptors.gradient import SoftmaxGradDescriptor
from ..descriptors.grouped import (
    GroupedDescriptor,
    GroupedLogSumExpDescriptor,
    GroupedSoftmaxDescriptor,
    GroupedSoftmaxGradDescriptor,
)
from ..descriptors.logsumexp import LogSumExpDescriptor
from ..descriptors.operation import Operation
from ..descriptors.softmax import SoftmaxDescriptor
from ..descriptors.top_k import TopKDescriptor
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
