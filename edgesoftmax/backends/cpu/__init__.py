"""The cpu backend: the C library's SIMD kernels, called through cffi."""

from __future__ import annotations

from functools import partial

from ...descriptors.attention import AttentionDescriptor
from ...descriptors.base import Descriptor
from ...descriptors.cross_entropy import CrossEntropyDescriptor
from ...descriptors.gradient import SoftmaxGradDescriptor
from ...descriptors.grouped import GroupedLogSumExpDescriptor, GroupedSoftmaxDescriptor, GroupedSoftmaxGradDescriptor
from ...descriptors.linear import LinearDescriptor
from ...descriptors.logsumexp import LogSumExpDescriptor
from ...descriptors.norm import LayerNormDescriptor, RmsNormDescriptor
from ...descriptors.sample import SampleDescriptor
from ...descriptors.softmax import SoftmaxDescriptor
from ...descriptors.top_k import TopKDescriptor
from ..protocols import Backend
from ..table import Entry, TableBackend
from .geometries import Fields, dense_workload, grouped_workload, last_axis_workload, linear_workload, with_beta
from .library import constant, selected_isa, supported_isas
from .tflite_mode import why_not_tflite


def _dense(fields: Fields = lambda descriptor: {}) -> Entry:
    return Entry(partial(dense_workload, fields))


def _grouped(fields: Fields = lambda descriptor: {}) -> Entry:
    return Entry(partial(grouped_workload, fields))


def _last_axis(fields: Fields) -> Entry:
    return Entry(partial(last_axis_workload, fields))


_TABLE: dict[type[Descriptor], Entry] = {
    SoftmaxDescriptor: _dense(lambda d: {"mode": constant(f"mode_{d.mode}")})._replace(why_unsupported=why_not_tflite),
    LogSumExpDescriptor: _dense(),
    TopKDescriptor: _dense(lambda d: {"k": d.k}),
    SampleDescriptor: _dense(),
    CrossEntropyDescriptor: _dense(lambda d: {"has_ignore_index": True, "ignore_index": d.ignore_index}),
    SoftmaxGradDescriptor: _dense(),
    GroupedSoftmaxDescriptor: _grouped(lambda d: {"epsilon": d.epsilon}),
    GroupedLogSumExpDescriptor: _grouped(),
    GroupedSoftmaxGradDescriptor: _grouped(),
    AttentionDescriptor: _last_axis(
        lambda d: {**with_beta(d), "value_depth": d.value_depth, "causal": d.causal, "int8": d.int8}
    ),
    LinearDescriptor: Entry(linear_workload),
    LayerNormDescriptor: _last_axis(lambda d: {"epsilon": d.epsilon}),
    RmsNormDescriptor: _last_axis(lambda d: {"epsilon": d.epsilon}),
}


class CpuBackend(TableBackend):
    name = "cpu"
    device = None
    capabilities = ("bias", "int8", "residual", "result_types", "weight")
    table = _TABLE

    def __init__(self) -> None:
        self.isa = selected_isa()

    def describe(self) -> str:
        return f"{self.isa} kernels (this CPU runs {', '.join(supported_isas())})"


def create_backend() -> Backend:
    return CpuBackend()
