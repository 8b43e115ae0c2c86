"""The contests at the end of a model: drawing a token, and a long top-k."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..core.arrays import HostArray
from ..ops.dense import top_k
from ..ops.sampling import sample
from ..runtime.planning import plan
from . import ours, peers
from .contests import Contest
from .logits import Logits, Shape
from .problems import Call, Dense, stored


def _penalty(length: int) -> dict[str, Any]:
    return {"previous": np.random.default_rng(5).integers(length, size=(1, 1024)), "repetition_penalty": 1.1}


# Each takes the row's length. The last is the slowest that we know: every filter has to search most of the row.
SETTINGS: dict[str, Callable[[int], dict[str, Any]]] = {
    "plain": lambda length: {},
    "top-p": lambda length: {"top_p": 0.9},
    "chat": lambda length: {"temperature": 0.8, "top_k": 40, "top_p": 0.9, "min_p": 0.05, **_penalty(length)},
    "wide": lambda length: {"top_k": length * 7 // 10, "top_p": 0.9, "min_p": 1e-4, **_penalty(length)},
}


@dataclass(frozen=True)
class Sampling(Dense):
    settings: str = "plain"
    flat: bool = False

    def __str__(self) -> str:
        return f"sample {self.dtype} {'x'.join(map(str, self.shape))} {self.settings}{', flat' * self.flat}"

    def options(self) -> dict[str, Any]:
        options = {**SETTINGS[self.settings](self.shape[-1]), "uniform": 0.7}
        return {**options, "temperature": 300.0} if self.flat else options


def _long_top_k(share: float) -> Callable[[Shape, Logits], Dense]:
    return lambda shape, logits: Dense(shape, logits, k=max(int(share * shape[-1]), min(1000, shape[-1])))


SAMPLINGS: list[Callable[[Shape, Logits], Dense]] = [
    partial(Sampling, dtype=dtype, settings=settings, flat=flat)
    for dtype in ("float32", "int8")
    for settings in SETTINGS
    for flat in (False, True)
]
LONG_TOP_KS = [_long_top_k(share) for share in (0, 1 / 8, 1 / 2, 1)]


def sample_against_softmax(problem: Sampling) -> Contest:
    """A softmax gives no token, so ours is checked against the reference backend's."""
    x, options = problem.values(), problem.options()
    made, expected = plan(sample, x), sample(x, backend="reference", **options).astype(np.float64)
    softmax = Call(ours.solve(problem)[0].run, lambda _: expected)
    return Contest(Call(made.bind(x, **options), np.float64), made.kernel, {"our softmax": softmax})  # type: ignore[arg-type]


def top_k_against_sorting(problem: Dense) -> Contest:
    """NumPy only orders the logits, and is spared the probabilities."""
    x, k = stored(problem.values()), problem.k or 1
    made, first = plan(top_k, x, k), x.shape[-1] - k

    def order() -> HostArray:
        if not first:
            return np.argsort(x)[..., ::-1]
        best = np.argpartition(x, first)[..., first:]
        return np.take_along_axis(best, np.argsort(np.take_along_axis(x, best, -1)), -1)[..., ::-1]

    def logits_at(indices: HostArray) -> HostArray:
        return np.take_along_axis(x, indices, -1)

    call = Call(made.bind(x), lambda results: logits_at(results[1]))
    return Contest(call, made.kernel, {peers.NUMPY: Call(order, logits_at)})
