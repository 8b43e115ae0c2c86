"""Attention's table of cases and its oracle, which shares no code with the product. They need only NumPy."""

import itertools
from dataclasses import dataclass

import numpy as np

import edgesoftmax as es
from tests.support.cases import FLOATS

BYTES = ("int8", "uint8")


def reals(x, wide=np.float64):
    if isinstance(x, es.QTensor):
        return (x.data.astype(wide) - x.zero_point) * wide(x.scale)
    return np.asarray(x).astype(np.float64).astype(wide)


def exact(q, k, v, beta=None, causal=False, mask=None, bias=None, wide=np.float64):
    """The result, the bound's A, and each channel's largest value that is not excluded."""
    q, k, v = (reals(x, wide) for x in (q, k, v))
    if q.ndim > 2:
        k, v = (np.repeat(x, q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    beta = q.shape[-1] ** -0.5 if beta is None else beta
    queries, keys = q.shape[-2], k.shape[-2]
    added = wide(0) if bias is None else reals(bias, wide)
    with np.errstate(all="ignore"):
        z = beta * (q @ k.swapaxes(-1, -2)) + added
        size = abs(beta) * (abs(q) @ abs(k).swapaxes(-1, -2)) + abs(added)
    kept = np.broadcast_to(np.tri(queries, keys, keys - queries if causal else keys, bool), z.shape)
    kept = kept & (True if mask is None else np.asarray(mask) != 0) & (added != -np.inf)
    z = np.where(kept, z, -np.inf)
    terms = np.exp(z - z.max(-1, keepdims=True, initial=np.finfo(np.float64).min))
    weights = terms / np.maximum(terms.sum(-1, keepdims=True), 1)
    size = np.where(weights > 1e-30, size, 0).max(-1, keepdims=True, initial=0)
    v = np.where(kept.any(-2)[..., None], v, 0)
    return weights @ v, size, abs(v).max(-2, keepdims=True, initial=0)


def assert_attention(y, q, k, v, factor=None, **options):
    """Holds `y` to the bound of docs/numerics.md. `factor` replaces the one that multiplies A."""
    double = y.dtype == np.float64
    wanted, size, largest = exact(q, k, v, **options, wide=np.longdouble if double else np.float64)
    assert y.shape == wanted.shape
    factor = 4 + min(q.shape[-1], 72) / 2 if factor is None else factor
    bound = (32 + np.log(max(k.shape[-2], 1)) + factor * size) * 2.0 ** (-52 if double else -23) * largest + 1e-37
    if all(isinstance(x, es.QTensor) for x in (q, k, v)):
        bound = bound + 0.3 * v.scale
    if isinstance(y, es.QTensor):
        limits = np.iinfo(y.dtype)
        wanted = np.clip(wanted, (limits.min - y.zero_point) * y.scale, (limits.max - y.zero_point) * y.scale)
        bound = bound + 0.5001 * y.scale
    elif y.dtype.itemsize == 2:
        bound = bound + (abs(wanted) + bound) * 2.0 ** (-11 if y.dtype == np.float16 else -8) + 2.0**-25
    excess = abs(reals(y, wanted.dtype.type) - wanted) / bound
    assert (excess <= 1).all(), f"{excess.max():.3g} times the bound"


def relative_error(y, wanted):
    return np.linalg.norm(y - wanted) / np.linalg.norm(wanted)


def assert_rounded_attention(y, q, k, v, **options):
    """Holds a float32 `y` to the bound for `int8=True`, with lengths and values from all the keys."""
    wanted, size, largest = exact(q, k, v, **options)
    depth, beta = q.shape[-1], options.get("beta")
    lengths = np.linalg.norm(reals(q), axis=-1, keepdims=True) * np.linalg.norm(reals(k), axis=-1).max()
    slack = abs(depth**-0.5 if beta is None else beta) * lengths * (depth + 15) ** 0.5 / 96
    bound = (np.expm1(2 * slack) + (64 + 40 * size) * 2.0**-23) * largest + largest.max(-1, keepdims=True) / 180
    assert (abs(y - wanted) <= bound).all()


def stored(x, dtype, zero_point=0):
    if dtype not in BYTES:
        return x.astype(es.TensorInfo((), dtype).dtype)
    return es.quantize(x, dtype, 1 / 40, zero_point + 128 * (dtype == "uint8"))


@dataclass(frozen=True)
class Case:
    queries: int = 50
    keys: int = 70
    depth: int = 16
    value_depth: int = 16
    heads: int = 2
    shared: int = 2
    batch: tuple = ()
    types: tuple = ("float32",) * 3
    zero_points: tuple = (0, 0, 0)
    dtype: str = None
    beta: float = None
    causal: bool = False
    mask: str = None
    bias: str = None

    def arguments(self):
        random = np.random.default_rng([self.queries, self.keys, self.depth])
        shapes = [
            (self.heads, self.queries, self.depth),
            (self.shared, self.keys, self.depth),
            (self.shared, self.keys, self.value_depth),
        ]
        operands = [
            stored(random.normal(0, 1.5, (*self.batch, *shape)), dtype, zero_point)
            for shape, dtype, zero_point in zip(shapes, self.types, self.zero_points)
        ]
        scores = (*self.batch, self.heads, self.queries, self.keys)
        layouts = {
            "full": lambda draw: draw(scores),
            "padding": lambda draw: draw((*self.batch, 1, 1, self.keys)),
            "heads": lambda draw: draw((self.heads, 1, self.keys)),
            "queries": lambda draw: draw((self.queries, 1)),
            "transposed": lambda draw: draw((self.keys, self.queries)).T,
            "blocks": lambda draw: np.repeat(draw((self.keys // 64 + 1,)), 64)[: self.keys],
        }

        def excluding(shape):
            return np.where(random.random(shape) < 0.7, random.normal(0, 3, shape), -np.inf).astype(np.float32)

        mask = self.mask and layouts[self.mask](lambda shape: random.random(shape) < 0.6)
        bias = self.bias and layouts[self.bias](excluding)
        return operands, {"beta": self.beta, "causal": self.causal, "mask": mask, "bias": bias}


def assert_cases(cases, backends):
    for case in cases:
        operands, options = case.arguments()
        for backend in backends:
            try:
                assert_attention(
                    es.attention(*operands, **options, dtype=case.dtype, backend=backend), *operands, **options
                )
            except AssertionError as error:
                raise AssertionError(f"{case} on {backend}: {error}") from None


def _both_kernels(**fields):
    """Many queries and one, in floats and in bytes."""
    kinds = itertools.product((1, 50), (("float32",) * 3, ("int8",) * 3))
    return [
        Case(**{"queries": queries, "types": types, "zero_points": (3, -20, 9), **fields}) for queries, types in kinds
    ]


_LAYOUTS = ("full", "padding", "heads", "queries", "transposed", "blocks")
_GROUPS = {
    "queries": [{"queries": n, "causal": c} for n in (2, 3, 4, 5, 8, 9, 17, 33, 49, 97, 193) for c in (False, True)],
    "keys": [{"keys": n, "causal": c} for n in (1, 2, 3, 5, 63, 64, 65, 257, 512, 513, 1100) for c in (False, True)],
    "depths": [{"depth": d, "value_depth": e} for d, e in ((1, 1), (3, 7), (40, 33), (64, 64), (65, 128), (512, 511))],
    "heads": [
        {"heads": heads, "shared": shared, "batch": batch, "causal": True, "mask": "heads", "keys": 300}
        for heads, shared, batch in ((4, 2, ()), (3, 1, (2,)), (9, 3, (2, 3)), (40, 40, ()))
    ],
    "masks": [{"mask": layout, "keys": 200, "causal": c} for layout in _LAYOUTS for c in (False, True)],
    "biases": [{"bias": layout, "keys": 200, "mask": m} for layout in _LAYOUTS for m in (None, "padding")],
    "betas": [{"beta": beta, "bias": b} for beta in (0.0, -0.4, 1e-30, 30.0, 1e30) for b in (None, "full")],
    "zero_points": [{"zero_points": z, "depth": 512} for z in itertools.product((-128, 127), repeat=3)],
}
TABLE = {
    name: list(dict.fromkeys(case for f in group for case in _both_kernels(**f))) for name, group in _GROUPS.items()
}
_TYPES = (*FLOATS, *BYTES)
TABLE["types"] = [
    Case(queries, 70, 19, 21, types=types, zero_points=(5, -7, 11), dtype=dtype, causal=True)
    for queries in (1, 20)
    for types, dtype in (
        *(((each,) * 3, None) for each in _TYPES),
        *(((each, "int8", "uint8"), None) for each in _TYPES),
        *((("uint8", "uint8", "int8"), each) for each in _TYPES),
        *((("float32", "float16", FLOATS[-1]), each) for each in FLOATS),
    )
]
QUICK = [case for cases in TABLE.values() for case in cases[::7] if case.depth < 100 and case.heads < 9]

# Long and deep enough for `int8=True` to round.
_ROUNDED_GROUPS = {
    "queries": [{"queries": n, "causal": c} for n in (40, 41, 47, 48, 49, 97, 448, 449) for c in (False, True)],
    "keys": [{"keys": n} for n in (40, 41, 42, 43, 63, 64, 65, 66, 513, 1100)],
    "depths": [
        {"queries": 64, "depth": d, "value_depth": e}
        for d, e in ((1, 31), (31, 1), (16, 16), (17, 15), (33, 40), (48, 7), (65, 128), (96, 96), (511, 512))
    ],
    "heads": [{"queries": 21, "heads": 6, "shared": shared, "batch": (2,), "mask": "heads"} for shared in (1, 3)],
    "addends": [{kind: layout, "keys": 200} for kind in ("mask", "bias") for layout in _LAYOUTS],
    "betas": [{"beta": beta, "bias": "full"} for beta in (0.0, -0.15, 1e-20)],
    "types": [{"types": (each,) * 3} for each in FLOATS] + [{"types": ("float16", "int8", "uint8")}],
}
ROUNDED = {
    name: [Case(**{"depth": 32, "value_depth": 32, "zero_points": (3, -20, 9), **fields}) for fields in group]
    for name, group in _ROUNDED_GROUPS.items()
}
