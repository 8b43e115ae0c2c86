"""The classes of problem that the benchmark reports, with their example shapes and targets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from . import contests, heads
from .contests import Case, Contest
from .logits import Logits, Shape
from .problems import Attention, Conversion, Dense, Linear, Norm, Problem, Scatter, Sparse

Variant = Callable[[Shape, Logits], Problem]


@dataclass(frozen=True)
class BenchClass:
    """Every variant on every shape. `target` is what the geometric mean of the ratios should reach."""

    name: str
    title: str
    target: float | None
    shapes: Sequence[Shape]
    variants: Sequence[Variant]
    contest: Callable[[Any], Contest | None] = contests.against_peers

    def cases(self, shapes: Sequence[Shape] | None, logits: Logits) -> list[Case]:
        matrices = [shape if len(shape) > 1 else (1, *shape) for shape in shapes or self.shapes]
        problems = dict.fromkeys(variant(shape, logits) for variant in self.variants for shape in matrices)
        return [Case(self.name, problem, partial(self.contest, problem)) for problem in problems]


def _dense(*dtypes: str, logs: Sequence[bool] = (False, True), **fields: Any) -> list[Variant]:
    return [partial(Dense, dtype=dtype, log=log, **fields) for dtype in dtypes for log in logs]


def _top_k(k: int) -> Variant:
    return lambda shape, logits: Dense(shape, logits, k=min(k, shape[-1]))


def _second_axis(log: bool) -> Variant:
    """The channels of an NCHW tensor, or the columns of a matrix."""
    return lambda shape, logits: Dense(shape, logits, log=log, axis=min(1, len(shape) - 2))


def _conversions(quantizes: bool) -> list[Variant]:
    return [partial(Conversion, dtype="int8", quantizes=quantizes, layer=layer) for layer in (False, True)]


def _attention(dtype: str = "float32", cache: str | None = None, **fields: Any) -> list[Variant]:
    return [partial(Attention, dtype=dtype, cache_dtype=cache or dtype, **fields)]


def _scatter(prepared: bool) -> list[Variant]:
    return [partial(Scatter, order=order, prepared=prepared) for order in ("sorted", "shuffled", "skewed")]


def _norm(rms: bool) -> list[Variant]:
    return [lambda shape, logits: Norm(shape, rms)]


def _products(rows: Sequence[int], *layers: tuple[int, int]) -> list[Shape]:
    """Each count of rows through each layer of inputs by outputs."""
    return [(count, *layer) for count in rows for layer in layers]


_SOFTMAX, _LOG = (False,), (True,)
_ROWS = ((64, 1000), (1536, 128), (1, 128256))
_FLOAT_ROWS = (*_ROWS, (4096, 4096), (2364, 197), (768, 512), (80, 6625), (8, 32000), (4, 50257))
_SHORT = ((65536, 2), (33600, 16), (66049, 21))
_CHANNELS = ((1, 21, 16384), (1, 16, 33600), (1, 3072, 1024), (1, 150, 16384))
_NARROW = ((500, 70, 3), (1, 100_000, 4), (64, 1000, 2), (64, 1000, 7), (2000, 10, 5))
_TENSORS = ((64, 1000), (1536, 128), (1024, 1024), (4096, 4096))
_HEADS = ((12, 128, 128), (8, 512, 512))
_VOCABULARIES = ((1, 128256), (80, 6625))
_TOKENS = ((1, 50_257), (1, 151_936))
_LOSSES = ((1, 50_000), (32, 50_000), (512, 50_000))
_EDGES = ((1_000_000, 1), (1_000_000, 8))
_TRANSFORMERS = ((12, 128, 64), (3, 197, 64), (12, 512, 32), (12, 512, 64), (6, 1500, 64))
_CACHE = ((3, 2048, 64),)
_LONG_INPUTS = ((12, 200, 64), (6, 257, 64), (12, 512, 32), (12, 512, 64), (6, 1500, 64))
_SENTENCES = ((12, 33, 32), (12, 50, 64), (12, 100, 32), (12, 128, 64), (12, 200, 64))
_ENCODER_STATES = ((1, 384), (16, 384), (128, 384), (1500, 384), (1, 768), (128, 768), (512, 768))
_DECODER_STATES = ((1, 576), (64, 576), (512, 576), (128, 768), (1, 2048), (128, 2048), (1, 4096))
_TINY = ((1, 12),)
_PRODUCTS = (
    *_products((16, 128), (384, 384), (384, 1536), (1536, 384)),  # MiniLM
    *_products((128, 512), (768, 768), (768, 3072), (3072, 768)),  # BERT-base
    *_products((1, 5), (384, 384), (384, 1536), (1536, 384)),  # Whisper-tiny's decoder, greedy and with five beams
    *_products((1, 64), (576, 576), (576, 192), (576, 1536), (1536, 576)),  # SmolLM2-135M, a token and a prompt
    (1, 576, 49152),  # its output layer
)

_Q8_LOG, _Q8 = _dense("int8", "uint8", logs=_LOG), _dense("int8", "uint8", logs=_SOFTMAX)
_INT16 = _dense("int16", logs=_SOFTMAX)
_F32_LOG, _F32 = _dense("float32", logs=_LOG), _dense("float32", logs=_SOFTMAX)
_MASKED, _TOP_K = _dense("float32", logs=_SOFTMAX, causal=True), [_top_k(k) for k in (1, 5, 50)]
_BIASED = _dense("float32", logs=_SOFTMAX, causal=True, biased=True)
_PER_CHANNEL, _PER_ROW = (_dense("int8", result_dtype="float32", channel_axis=axis) for axis in (-1, 0))
_SECOND_AXIS = [_second_axis(False), _second_axis(True)]
_SPARSE: list[Variant] = [partial(Sparse, layout=layout) for layout in ("csr", "coo")]
_PADDED = [*_attention(padding=-1e4), *_attention(padding=float(np.finfo(np.float32).min))]  # as old and new models do

_composed = partial(BenchClass, contest=contests.against_recipes)
_delegated = partial(BenchClass, contest=contests.delegate_against_interpreter)
_threaded = partial(BenchClass, contest=contests.against_one_thread)

CLASSES = {
    each.name: each
    for each in (
        BenchClass("q8-log-softmax", "int8 and uint8 log-softmax", 7.5, _ROWS, _Q8_LOG),
        BenchClass("q8-softmax", "int8 and uint8 softmax", 9, _ROWS, _Q8),
        BenchClass("q8-to-float32", "int8 in, float32 out", None, _ROWS, _dense("int8", result_dtype="float32")),
        BenchClass("int16-softmax", "int16 softmax", 10, _ROWS, _INT16),
        BenchClass("per-channel", "per-channel int8 in, float32 out", 2, _ROWS, _PER_CHANNEL),
        BenchClass("per-row", "int8 with a scale for each row", None, _ROWS, _PER_ROW),
        BenchClass("quantize", "quantize", 4, _TENSORS, _conversions(quantizes=True)),
        BenchClass("dequantize", "dequantize", 4, _TENSORS, _conversions(quantizes=False)),
        BenchClass("float16-log-softmax", "float16 log-softmax", 2, _ROWS, _dense("float16", logs=_LOG)),
        BenchClass("float16-softmax", "float16 softmax", 1.2, _ROWS, _dense("float16", logs=_SOFTMAX)),
        BenchClass("float32-log-softmax", "float32 log-softmax", 1.4, _FLOAT_ROWS, _F32_LOG),
        BenchClass("float32-softmax", "float32 softmax", 1.15, _FLOAT_ROWS, _F32),
        BenchClass("float64", "float64", 1.3, ((64, 1000), (1, 128256)), _dense("float64")),
        BenchClass("short-float32", "short rows, float32", 3, _SHORT, _dense("float32")),
        BenchClass("short-int8", "short rows, int8", 4, (*_SHORT, (348, 32)), _dense("int8")),
        BenchClass("axis", "non-last axis, float32", 2.8, _CHANNELS, _SECOND_AXIS),
        BenchClass("narrow", "non-last axis, 2 to 7 after it", 1.8, _NARROW, _SECOND_AXIS),
        BenchClass("masked", "causal mask", 2.5, _HEADS, _MASKED),
        BenchClass("bias", "causal bias", None, _HEADS, _BIASED),
        BenchClass("cross-entropy", "cross-entropy", 1.5, _LOSSES, _dense("float32", logs=_SOFTMAX, loss=True)),
        BenchClass("top-k", "top-k", 3, _VOCABULARIES, _TOP_K),
        BenchClass("long-top-k", "top-k from 1,000 on", 1.5, _TOKENS, heads.LONG_TOP_KS, heads.top_k_against_sorting),
        BenchClass("sample", "sample, against softmax", 0.25, _TOKENS, heads.SAMPLINGS, heads.sample_against_softmax),
        BenchClass("scatter-one-shot", "scatter softmax", 3, _EDGES, _scatter(prepared=False)),
        BenchClass("scatter-prepared", "scatter softmax, prepared", 3, _EDGES, _scatter(prepared=True)),
        BenchClass("sparse", "sparse softmax", 8, ((100_000, 10),), _SPARSE),
        BenchClass("attention-int8", "attention, int8", 2.3, _TRANSFORMERS, _attention("int8")),
        BenchClass(
            "attention-zero-points",
            "attention, int8 with zero points",
            5,
            _TRANSFORMERS,
            _attention("int8", zero_points=(5, -9, 3)),
        ),
        BenchClass("attention-float32", "attention, float32", 1.05, _TRANSFORMERS, _attention()),
        BenchClass("attention-causal", "attention, causal", 1.8, _TRANSFORMERS, _attention(causal=True)),
        BenchClass("attention-one-query", "attention, one query", 2, _CACHE, _attention(one_query=True)),
        BenchClass(
            "attention-int8-cache", "attention, int8 cache", 3, _CACHE, _attention(cache="int8", one_query=True)
        ),
        BenchClass(
            "attention-rounded",
            "attention(int8=True), against float32",
            1.3,
            _LONG_INPUTS,
            _attention(int8=True),
            contests.rounded_against_floats,
        ),
        BenchClass(
            "attention-padded",
            "attention, padded against not",
            1,
            _SENTENCES,
            _PADDED,
            contests.padded_against_unpadded,
        ),
        BenchClass("linear", "linear, 8 bits", 1.05, _PRODUCTS, [lambda shape, logits: Linear(shape)]),
        BenchClass("layer-norm", "layer norm", 1.3, _ENCODER_STATES, _norm(rms=False)),
        BenchClass("rms-norm", "RMS norm", 1.3, _DECODER_STATES, _norm(rms=True)),
        BenchClass(
            "q8-against-float32", "8-bit softmax, against a float32 one", 2, _ROWS, _Q8, contests.against_float32
        ),
        _composed("recipe-q8-log-softmax", "8-bit log-softmax, against float32", None, _ROWS, _Q8_LOG),
        _composed("recipe-q8-softmax", "8-bit softmax, against float32", None, _ROWS, _Q8),
        _composed("recipe-int16-softmax", "int16 softmax, against float32", None, _ROWS, _INT16),
        _composed("recipe-masked", "causal mask, against adding one", None, _HEADS, _MASKED),
        _composed("recipe-top-k", "top-k, against Softmax and TopK", None, _VOCABULARIES, _TOP_K),
        _delegated("delegate-q8-log-softmax", "delegate, 8-bit log-softmax", 2.5, _ROWS, _Q8_LOG),
        _delegated("delegate-q8-softmax", "delegate, 8-bit softmax", 4, _ROWS, _Q8),
        _delegated("delegate-int16-softmax", "delegate, int16 softmax", 6, _ROWS, _INT16),
        _delegated("delegate-float32-log-softmax", "delegate, float32 log-softmax", 1, _ROWS, _F32_LOG),
        _delegated("delegate-float32-softmax", "delegate, float32 softmax", 0.8, _ROWS, _F32),
        BenchClass("small-bound", "bound plan against invoke()", 1, _TINY, _F32, contests.bound_against_invoke),
        BenchClass(
            "small-plan", "plan call against set, invoke, get", 1, _TINY, _F32, contests.plan_against_round_trip
        ),
        BenchClass(
            "small-one-shot", "softmax(x) against torch.softmax", 0.4, _TINY, _F32, contests.one_shot_against_torch
        ),
        BenchClass("small-mask", "plan call with a mask", 0.5, _TINY, _F32, contests.extra_against_plain),
        BenchClass("small-bias", "plan call with a bias", 0.5, _TINY, _BIASED, contests.extra_against_plain),
        BenchClass("small-top-k", "top-k plan against PyTorch", 1, _TINY, [_top_k(3)], contests.top_k_against_torch),
        BenchClass(
            "small-changing",
            "changing lengths against PyTorch",
            0.67,
            (*_TINY, (1, 1024)),
            _F32,
            contests.changing_lengths_against_torch,
        ),
        _threaded("threads-rows", "two threads, many rows", 1.7, ((512, 1000),), _dense("float32", "int8")),
        _threaded("threads-one-row", "two threads, one long row", 1.7, ((1, 1_000_000),), _dense("float32", "int8")),
        _threaded(
            "threads-attention", "two threads, attention", 1.7, ((12, 512, 64),), [*_attention(), *_attention("int8")]
        ),
        _threaded("threads-one-query", "two threads, one query", 1.7, _CACHE, _attention(one_query=True)),
        _threaded("threads-small", "two threads, small tensors", 1, ((1, 12), (8, 1000)), _F32),
    )
}
