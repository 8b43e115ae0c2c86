"""The one table of dense cases, for every backend and instruction set.

`TABLE` maps a family's name to its cases. `QUICK` is a small list that spans them, for emulators.
`assert_cases(cases, backends)` runs them. Without ml_dtypes, the bfloat16 cases are left out.
"""

import importlib.util
import itertools
import zlib
from dataclasses import dataclass, fields

import numpy as np

import edgesoftmax as es

from . import contract

FLOATS = ("float64", "float32", "float16") + (("bfloat16",) if importlib.util.find_spec("ml_dtypes") else ())
INTEGERS = ("int8", "uint8", "int16")
TYPES = FLOATS + INTEGERS
SOFTMAXES = ("softmax", "log_softmax")
OPS = (*SOFTMAXES, "logsumexp", "top_k", "log_top_k")


def dtype_of(name):
    return np.dtype(importlib.import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name)


@dataclass(frozen=True, repr=False)
class Case:
    """One call. Its values follow from its fields, so its repr reproduces it."""

    op: str
    dtype: str
    shape: tuple
    axis: object = -1
    result: object = None  # the output's type, if not the default
    beta: float = 1.0
    values: str = "mixed"  # a key of ROW_KINDS; or "mixed" or "special", where the kind changes from row to row
    mask: object = None  # a key of MASK_KINDS
    scale: object = None  # of quantized input
    channel_axis: object = None
    quantization: object = None  # the output's (scale, zero point), if not the default
    k: int = 1

    def __repr__(self):
        changed = [f"{f.name}={getattr(self, f.name)!r}" for f in fields(self) if getattr(self, f.name) != f.default]
        return f"Case({', '.join(changed)})"

    @property
    def result_type(self):
        if self.op in SOFTMAXES:
            return self.result or self.dtype
        return "float64" if self.dtype == "float64" else "float32"

    def inputs(self):
        """`(x, mask)`, made afresh."""
        rng = np.random.default_rng(zlib.crc32(repr(self).encode()))
        mask = None if self.mask is None else MASK_KINDS[self.mask](rng, self.shape)
        reals = self._reals(rng)
        if self.dtype in INTEGERS:
            return self._quantized(rng, reals), mask
        if mask is not None:  # what a masked entry holds must have no effect
            reals = np.where(mask, reals, rng.choice([np.nan, np.inf, -np.inf, 6e4, 0.0], self.shape))
        with np.errstate(all="ignore"):
            return np.ascontiguousarray(reals).reshape(self.shape).astype(dtype_of(self.dtype)), mask

    def call(self):
        """The function, and its keyword arguments other than `x` and `mask`."""
        keywords = {"axis": self.axis, "beta": self.beta}
        if self.op.endswith("top_k"):
            return es.top_k, {**keywords, "k": self.k, "log": self.op == "log_top_k"}
        if self.result:
            keywords["dtype"] = self.result
        if self.quantization:
            keywords["scale"], keywords["zero_point"] = self.quantization
        return getattr(es, self.op), keywords

    def run(self, x, mask=None, **options):
        function, keywords = self.call()
        return function(x, mask=mask, **keywords, **options)

    def plan(self, x, **options):
        function, keywords = self.call()
        return es.plan(function, x, **keywords, **options)

    def checker(self, x, mask=None, bias=None):
        """A function that holds a result for these inputs to the contract."""
        op = self.op.replace("top_k", "softmax")
        oracle, operands = (contract.Exact, [x]) if bias is None else (contract.ExactBiased, [x, bias])
        exact = oracle(op, *operands, self.axis, self.beta, mask, double=self.result_type == "float64")

        def check(result):
            values = result[0] if op != self.op else result
            assert contract.type_name(values) == self.result_type
            if op != self.op:
                assert values.shape[self.axis] == self.k
                return exact.check_top_k(*result)
            if self.result_type in INTEGERS:
                expected = self.quantization or contract.default_quantization(op, self.dtype, self.result_type)
                assert (result.scale, result.zero_point) == expected
            return exact.check(result)

        return check

    def _reals(self, rng):
        axes = tuple(range(len(self.shape))) if self.axis is None else tuple(np.atleast_1d(self.axis))
        last = tuple(range(-len(axes), 0))
        moved = np.moveaxis(np.broadcast_to(0, self.shape), axes, last).shape
        length = int(np.prod(moved[len(moved) - len(axes) :]))
        rows = rng.normal(0, 3, moved).reshape(-1, max(length, 1))
        kinds = {"mixed": ORDINARY, "special": ("normal", *SPECIAL)}.get(self.values, (self.values,))
        first = rng.integers(len(kinds))
        largest = contract.LARGEST.get(self.dtype, 1e4)
        for index, kind in enumerate(kinds):
            some = rows[(first + index) % len(kinds) :: len(kinds)]
            some[...] = ROW_KINDS[kind](rng, some, largest)
        return np.moveaxis(rows.reshape(moved), last, axes)

    def _quantized(self, rng, reals):
        limits = np.iinfo(self.dtype)
        step = 0.1 if limits.bits == 8 else 0.001
        centre = (limits.min + limits.max + 1) // 2
        with np.errstate(over="ignore"):
            steps = np.clip(np.nan_to_num(np.rint(reals / step)), -1e6, 1e6) + centre
        data = np.clip(steps, limits.min, limits.max).astype(self.dtype, order="C")
        scale = self.scale or step * rng.uniform(0.7, 1.3)
        if self.channel_axis is None:
            return es.QTensor(data, scale, int(rng.integers(limits.min, limits.max + 1)))
        channels = self.shape[self.channel_axis]
        zero_points = centre + rng.integers(-20, 21, channels)
        return es.QTensor(data, scale * rng.uniform(0.5, 1.5, channels), zero_points, self.channel_axis)


def assert_cases(cases, backends, **options):
    """Run each case on each backend, and report all that break the contract."""
    failures = []
    for case in cases:
        x, mask = case.inputs()
        check = case.checker(x, mask)
        for backend in backends:
            try:
                check(case.run(x, mask, backend=backend, **options))
            except (AssertionError, es.Error) as error:
                failures.append(f"{case} on {backend}: {error}")
    if failures:
        raise AssertionError("\n".join([f"{len(failures)} runs failed:", *failures[:12]]))


def _with_one(rng, rows, value):
    """`rows` with `value` once in each: first, last or anywhere."""
    count, length = rows.shape
    places = np.choose(rng.integers(3, size=count).astype(np.intp), [0, length - 1, rng.integers(length, size=count)])
    return np.where(np.arange(length) == places[:, None], value, rows)


def _with_low_ends(rows, largest):
    """Nearly flat, but each row's ends lie lower: by about as much as a guess from them may be off."""
    depths = np.linspace(0.9, 1.3, len(rows))[:, None] * (680 if largest > 1e300 else 71)
    positions = np.arange(rows.shape[1])
    return rows / 100 - depths * (np.minimum(positions, positions[::-1]) < 16)


# Each takes normal rows and the type's largest value.
ROW_KINDS = {
    "normal": lambda rng, rows, largest: rows,
    "confident": lambda rng, rows, largest: _with_one(rng, rows / 3 - 12, 12.0),
    "flat": lambda rng, rows, largest: rows[:, :1],
    "tied": lambda rng, rows, largest: np.clip(np.rint(rows / 3), -1, 1) * 7.5,
    "wide": lambda rng, rows, largest: rows * 12,
    "rising": lambda rng, rows, largest: np.sort(rows),
    "negative": lambda rng, rows, largest: -np.abs(rows) - 1,
    "nearly_flat": lambda rng, rows, largest: 1 + rows * 1e-6,
    "one_above_flat": lambda rng, rows, largest: _with_one(rng, np.full_like(rows, -0.7), 2.6),
    "offset": lambda rng, rows, largest: rows + rng.choice([-3e4, -1e3, 1e3, 3e4], (len(rows), 1)),
    "low_ends": lambda rng, rows, largest: _with_low_ends(rows, largest),
    "far": lambda rng, rows, largest: (  # about as far from 0 as a guess may be
        rows + rng.choice([-1, 1], (len(rows), 1)) * rng.uniform(0.9, 1.03, (len(rows), 1)) * min(181_700, largest / 2)
    ),
    "underflowing": lambda rng, rows, largest: _with_one(rng, rows * 4 - (720 if largest > 1e300 else 92), 0.0),
    "denormal": lambda rng, rows, largest: rows / largest / 16,
    "huge": lambda rng, rows, largest: np.clip(rows / 4, -1, 1) * largest,
    "lowest": lambda rng, rows, largest: np.full_like(rows, -largest),
    "zeros": lambda rng, rows, largest: np.copysign(0.0, rows),
    "nan": lambda rng, rows, largest: _with_one(rng, rows, np.nan),
    "negative_nan": lambda rng, rows, largest: _with_one(rng, rows, -np.nan),
    "inf": lambda rng, rows, largest: _with_one(rng, rows, np.inf),
    "some_excluded": lambda rng, rows, largest: np.where(rng.random(rows.shape) < 0.4, -np.inf, rows),
    "one_left": lambda rng, rows, largest: _with_one(rng, np.full_like(rows, -np.inf), -5.0),
    "all_excluded": lambda rng, rows, largest: np.full_like(rows, -np.inf),
    "nan_alone": lambda rng, rows, largest: _with_one(rng, np.full_like(rows, -np.inf), np.nan),
}
ORDINARY = ("normal", "confident", "flat", "tied", "wide", "rising", "negative")
SPECIAL = tuple(ROW_KINDS)[tuple(ROW_KINDS).index("underflowing") :]


def _random_mask(rng, shape):
    """Rows along the last axis keep nothing, little, most or all."""
    return rng.random(shape) < rng.choice([0.0, 0.1, 0.7, 0.7, 1.0], (*shape[:-1], 1))


MASK_KINDS = {
    "random": _random_mask,
    "causal": lambda rng, shape: np.tri(*shape[-2:], dtype=bool),
    "last_axis": lambda rng, shape: rng.random(shape[-1]) < 0.7,
    "all_but_last_axis": lambda rng, shape: rng.random((*shape[:-1], 1)) < 0.7,
    "first_and_last_axes": lambda rng, shape: rng.random((shape[0], *[1] * (len(shape) - 2), shape[-1])) < 0.7,
    "strided": lambda rng, shape: _random_mask(rng, (*shape[:-1], shape[-1] * 3))[..., ::3],
    "reversed": lambda rng, shape: np.flip(_random_mask(rng, shape)),
    "transposed": lambda rng, shape: _random_mask(rng, shape[::-1]).T,
    "loose_bytes": lambda rng, shape: rng.choice(np.array([0, 1, 2, 128, 255], np.uint8), shape).view(bool),
    "nothing": lambda rng, shape: np.array(False),
    "everything": lambda rng, shape: np.array(True),
}


def _random_bias(rng, shape):
    return rng.normal(0, 3, shape)


def _excluding_bias(rng, shape, value=-np.inf):
    return np.where(_random_mask(rng, shape), _random_bias(rng, shape), value)


# Each takes a type too. A view is made after the conversion, so that its strides stay.
BIAS_KINDS = {
    "random": lambda rng, shape, dtype: _random_bias(rng, shape).astype(dtype),
    "excluding": lambda rng, shape, dtype: _excluding_bias(rng, shape).astype(dtype),
    "lowest": lambda rng, shape, dtype: _excluding_bias(rng, shape, -contract.LARGEST[dtype.name]).astype(dtype),
    "special": lambda rng, shape, dtype: rng.choice(
        [0.5, np.nan, np.inf, -np.inf], shape, p=[1 - 0.3 / max(shape), *[0.1 / max(shape)] * 3]
    ).astype(dtype),
    "last_axis": lambda rng, shape, dtype: _random_bias(rng, shape[-1]).astype(dtype),
    "all_but_last_axis": lambda rng, shape, dtype: _random_bias(rng, (*shape[:-1], 1)).astype(dtype),
    "reversed": lambda rng, shape, dtype: np.flip(_random_bias(rng, shape).astype(dtype)),
    "transposed": lambda rng, shape, dtype: _random_bias(rng, shape[::-1]).astype(dtype).T,
    "scalar": lambda rng, shape, dtype: np.array(2.5, dtype),
}


def bias_for(case, kind, dtype="float32"):
    rng = np.random.default_rng(zlib.crc32(f"{case} {kind} {dtype}".encode()))
    return BIAS_KINDS[kind](rng, case.shape, dtype_of(dtype))


def _around(*sizes):
    return [size + offset for size in sizes for offset in (-1, 0, 1)]


# The pairs that may have kernels of their own; `type_pairs` has the rest.
PAIRS = [(name, None) for name in TYPES] + [("int8", "float32")]
# A shape and an axis for each way through memory: short, medium and long rows; narrow, wide and long columns.
LAYOUTS = [((37, 5), -1), ((19, 45), -1), ((3, 1100), -1), ((9, 6, 3), 1), ((2, 7, 37), 1), ((1, 150, 19), 1)]
LENGTHS = [*range(1, 71), *_around(96, 128, 256, 512, 1024, 2048, 4096, 8192)]
BETAS = (0.0, -1.0, 0.125, -0.3, 7.7, 1e-6, 1e6, 1e-30, -1e-30, 1e30, -1e30)
OUTPUT_QUANTIZATIONS = {
    "int8": [(1 / 255, -128), (0.3, 100), (1e-4, -7), (1e-100, 0), (1e100, 5)],
    "uint8": [(1 / 255, 0), (0.011, 200)],
    "int16": [(1 / 4096, 32767), (1e-6, -32768), (0.02, 11)],
}


def _each(ops, pairs, layouts, **options):
    """A case for each combination. An option that is a list or a tuple multiplies them."""
    for op, (dtype, result), (shape, axis) in itertools.product(ops, pairs, layouts):
        if result and op not in SOFTMAXES:
            continue
        k = {"k": min(3, shape[axis])} if op.endswith("top_k") else {}
        for chosen in itertools.product(*options.values()):
            yield Case(op, dtype, shape, axis, result, **{**k, **dict(zip(options, chosen))})


def _families():
    main = OPS[:4]
    same = [(name, None) for name in TYPES]
    floats = [(name, None) for name in FLOATS]
    integers = [(name, result) for name in INTEGERS for result in (None, "float32", "float64")]
    few = [("float32", None), ("float64", None), ("int8", None)]
    rows = [((19 if length <= 70 else 7 if length < 1000 else 2, length), -1) for length in LENGTHS]
    counts = [((count, length), -1) for count in (1, 2, *_around(4, 8, 16, 32, 64)) for length in (2, 7, 21, 44)]
    short_columns = [((2, 2 + inner % 5, inner), 1) for inner in (*range(1, 131), *_around(256, 1024))]
    long_columns = [((1, 33 + 7 * inner % 41, inner), 1) for inner in range(2, 131)]
    tall = [((1, length, inner), 1) for length in (*_around(32, 256, 1024), 5000) for inner in (2, 17)]
    axes = [((3, 4, 5, 6), axis) for axis in (0, 1, -2, (1, 2), (2, 3), (0, 2), (3, 0), (0, 1, 3), None)]
    cubes = [((5, 9, 21), axis) for axis in (0, 1, 2)] + [((2, 3, 700), 2), ((2, 300, 3), 1)]

    yield "lengths", _each(main, PAIRS, rows)
    yield "row_counts", _each(main, [*few, ("float16", None), ("int8", "float32")], counts)
    yield "short_columns", _each(main, few, short_columns)
    yield "long_columns", _each(SOFTMAXES, few[::2], long_columns)
    yield "tall_columns", _each(main, PAIRS, tall)
    yield "axes", _each(OPS[:3], few, axes, mask=[None, "first_and_last_axes"])
    yield "type_pairs", _each(SOFTMAXES, itertools.product(TYPES, TYPES), LAYOUTS)
    yield "row_kinds", _each(main, PAIRS, LAYOUTS, values=["confident", "nearly_flat", "one_above_flat", "offset"])
    guessed = [((70, 45), -1), ((35, 131), -1), ((35, 2048), -1), ((35, 4096), -1), ((9, 300, 3), 1)]
    yield "guesses", _each(OPS[1:4], floats, guessed, values=["low_ends", "far"], beta=[1.0, 1.013])
    yield "betas", _each(main, PAIRS, LAYOUTS[::2], beta=BETAS)
    yield "scales", _each(main, integers, LAYOUTS[::2], scale=[1e-100, 1e-7, 0.02, 0.9, 40.0, 1e100], beta=[1.0, -2.0])
    yield "per_channel", _each(main, integers, cubes, channel_axis=[0, 1, 2], beta=[1.0, -0.5])
    for result, choices in OUTPUT_QUANTIZATIONS.items():
        pairs = [(name, result) for name in ("float32", *INTEGERS)]
        yield f"output_{result}", _each(SOFTMAXES, pairs, LAYOUTS[::2], quantization=choices)
    special = [*floats, ("float32", "int8"), ("float32", "int16"), ("float64", "float32"), ("float32", "float64")]
    enough_rows = [((26, 5), -1), ((26, 45), -1), ((13, 1100), -1), *LAYOUTS[3:]]
    yield "special_values", _each(OPS, special, enough_rows, values=["special"], beta=[1.0, -1.0, 0.0, 1e-30, 1e30])
    wrapped = [((13, 65, 2), 1), ((9, 523, 3), 1), ((3, 140, 11), 1), ((1, 2100, 33), 1)]
    awkward = ["special", "confident", "one_above_flat"]
    yield "wrapped_columns", _each(OPS[:3], few[:2], wrapped, values=awkward, mask=[None, "random"])
    # Tiles that stay in the cache, and that do not; lines that collide; and lanes left for a buffer.
    direct = [((2, 13, 600), 1), ((1, 70, 333), 1), ((1, 131, 1536), 1), ((1, 2100, 272), 1)]
    yield "direct_columns", _each(SOFTMAXES, few[:2], direct, values=awkward)
    blocks = [((23, 20, 8), 1), ((11, 40, 13), 1), ((17, 3, 48), 1), ((5, 64, 20), 1)]
    yield "short_blocks", _each(OPS, PAIRS[:3], blocks, values=["mixed", "special"], mask=[None, "random"])
    yield "masks", _each(main, PAIRS, LAYOUTS, mask=list(MASK_KINDS))
    yield "masked_lengths", _each(SOFTMAXES, few[::2], rows, mask=["random"])
    yield "masked_specials", _each(OPS, few, enough_rows, mask=["random"], values=["special"], beta=[1.0, -1.0, 0.0])
    yield "masked_channels", _each(main, integers[:3], cubes, mask=["random"], channel_axis=[0, 1, 2])
    yield (
        "top_k",
        (
            case
            for shape, axis in LAYOUTS
            for case in _each(
                OPS[3:], same, [(shape, axis)], k=[0, 1, 2, shape[axis] // 2 + 2, shape[axis]], mask=[None, "random"]
            )
        ),
    )
    yield "empty", _each(main, few, [((0, 5), -1), ((5, 0), -1), ((2, 0, 3), 1), ((2, 3, 0), 1), ((0,), 0)])


TABLE = {name: list(cases) for name, cases in _families()}

MILLIONS = [
    *_each(SOFTMAXES, [("float32", None), ("int8", "float32")], [((1, 1_000_003), -1)], values=["one_above_flat"]),
    *_each(OPS[1:4], [("float32", None), ("int16", None)], [((1, 1_000_003), -1)], values=["normal"]),
    *_each(["softmax"], [("float64", None), ("float16", None)], [((1_000_003, 2), 0)], values=["one_above_flat"]),
    *_each(OPS[:3], [("float32", None)], [((300_007, 3), 0)], values=["confident"]),
]

QUICK = [
    *_each(OPS[:4], PAIRS, LAYOUTS[::2]),
    *_each(SOFTMAXES, [("float32", None), ("int8", None)], LAYOUTS[1::2], mask=[None, "random"]),
    # Steps that are prime, so that they do not fall in with a family's loops.
    *(case for cases in TABLE.values() for case in cases[::53] if np.prod(case.shape) <= 4000),
]
