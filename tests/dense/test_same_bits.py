"""A result depends on the values alone: not on threads, alignment, strides or where it is written."""

import numpy as np
import pytest

from tests.support.cases import OPS, QUICK, SOFTMAXES, Case, dtype_of
from tests.support.contract import stored
from tests.support.tensors import arrays_of, assert_same_bits, misaligned, with_data

# Large enough to be shared out: many rows, one long row, wide columns and a few tall ones.
LARGE_LAYOUTS = [((20011, 7), -1), ((203, 1001), -1), ((1, 300_007), -1), ((1, 5, 40_009), 1), ((1, 30_011, 5), 1)]


def into(case, x, mask, outs, **options):
    return case.plan(x, **options)(x, mask=mask, out=outs[0] if len(outs) == 1 else tuple(outs))


@pytest.mark.parametrize(("shape", "axis"), LARGE_LAYOUTS, ids=str)
@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "int16"])
def test_any_thread_count(dtype, shape, axis, cpu_backends):
    for index, op in enumerate(OPS[:4]):
        mask = "random" if (index + shape[axis]) % 3 == 0 and shape[0] > 1 else "last_axis" if index == 1 else None
        result = "float32" if dtype == "int16" and op in SOFTMAXES else None
        case = Case(op, dtype, shape, axis, result, values="tied" if op == "top_k" else "normal", mask=mask, k=3)
        x, mask = case.inputs()
        check = case.checker(x, mask)
        for backend in cpu_backends:
            alone = case.run(x, mask, backend=backend)
            check(alone)
            for threads in (2, 7):
                assert_same_bits(case.run(x, mask, backend=backend, threads=threads), alone, f"{case} {backend}")


@pytest.mark.parametrize("shape", [(1, 50, 4000), (1, 150, 2048), (1, 2100, 1100)], ids=str)
@pytest.mark.parametrize("op", SOFTMAXES)
def test_any_width_of_tile(op, shape, cpu_backend):
    """Threads narrow the tiles, as a smaller cache does. So does taking fewer columns, which a buffer may then hold."""
    case = Case(op, "float32", shape, 1, values="special")
    x, _ = case.inputs()
    x[..., ::2] = Case(op, "float32", shape, 1).inputs()[0][..., ::2]
    expected = case.run(x, backend=cpu_backend)
    for threads in (3, 16):
        assert_same_bits(case.run(x, backend=cpu_backend, threads=threads), expected, threads)
    for columns in (49, 320):
        assert_same_bits(case.run(x[..., :columns], backend=cpu_backend), expected[..., :columns], columns)
    case.run(x, out=x, backend=cpu_backend)
    assert_same_bits(x, expected, "in place")


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 500.0])
@pytest.mark.parametrize("op", OPS[:4])
def test_threads_that_share_a_row_agree_on_its_special_values(op, value, cpu_backend):
    case = Case(op, "float32", (1, 200_003), values="normal")
    x, _ = case.inputs()
    x[0, :150_000] = -np.inf
    x[0, -2] = value
    shared = case.run(x, backend=cpu_backend, threads=4)
    assert_same_bits(shared, case.run(x, backend=cpu_backend))
    case.checker(x)(shared)


@pytest.mark.parametrize("length", [45, 300, 5000])
@pytest.mark.parametrize("dtype", ["float32", "float16", "float64"])
def test_a_missed_guess_changes_no_other_row(dtype, length, cpu_backend):
    """Later rows then look for their maximum first, which a row on its own does not."""
    kinds = "low_ends", "normal", "wide", "special", "far"
    x = np.concatenate([Case("log_softmax", dtype, (26, length), values=kind).inputs()[0] for kind in kinds])
    np.random.default_rng(0).shuffle(x)
    case = Case("log_softmax", dtype, x.shape)
    together = case.run(x, backend=cpu_backend)
    case.checker(x)(together)
    assert_same_bits(np.stack([case.run(row, backend=cpu_backend) for row in x]), together)


@pytest.mark.parametrize("length", [4097, 8192, 12_288, 20_000, 131_072, 300_007])
@pytest.mark.parametrize("dtype", ["float16", "int16"])
def test_terms_may_wait_in_a_16_bit_output(dtype, length, cpu_backend):
    """They do not if the input is there too."""
    case = Case("softmax", dtype, (3, length), values="wide", mask="random" if length % 3 == 0 else None)
    x, mask = case.inputs()
    expected = case.run(x, mask, backend=cpu_backend)
    case.checker(x, mask)(expected)
    out = misaligned(np.ones_like(stored(x)), 2)
    assert_same_bits(into(case, x, mask, [out], backend=cpu_backend, threads=2), expected)
    case.run(x, mask, out=stored(x), backend=cpu_backend)
    assert_same_bits(stored(x), expected)


def test_more_threads_than_work(cpu_backend):
    for case in QUICK[::3]:
        x, mask = case.inputs()
        expected = case.run(x, mask, backend=cpu_backend)
        assert_same_bits(case.run(x, mask, backend=cpu_backend, threads=256), expected, case)


def test_any_alignment(cpu_backend):
    for index, case in enumerate(QUICK):
        x, mask = case.inputs()
        expected = case.run(x, mask, backend=cpu_backend)
        moved = with_data(x, misaligned(stored(x), (1, 4, 8, 24, 63)[index % 5]))
        outs = [misaligned(np.ones_like(array), (0, 3, 16, 60)[index % 4]) for array in arrays_of(expected)]
        assert_same_bits(into(case, moved, mask, outs, backend=cpu_backend), expected, case)


@pytest.mark.parametrize("threads", [1, 3])
def test_in_place(threads, backend):
    large = [Case(op, dtype, *layout) for op in SOFTMAXES for dtype in ("float32", "int8") for layout in LARGE_LAYOUTS]
    same_size = [("int8", "uint8"), ("int16", "float16"), ("float16", "int16")]
    changing = [Case("softmax", source, (9, 70), axis, result) for source, result in same_size for axis in (0, 1)]
    for case in large if threads > 1 else [*QUICK, *changing]:
        if case.op in SOFTMAXES and dtype_of(case.dtype).itemsize == dtype_of(case.result_type).itemsize:
            x, mask = case.inputs()
            expected = case.run(x, mask, backend=backend)
            buffer = stored(x).view(dtype_of(case.result_type))
            case.run(x, mask, out=buffer, backend=backend, threads=threads)
            assert_same_bits(buffer, expected, case)


def spread(array):
    view = np.zeros([2 * size + 1 for size in array.shape], array.dtype)[(slice(1, None, 2),) * array.ndim]
    view[...] = array
    return view


def in_records(array):
    """Strides that are not a multiple of the element's size."""
    view = np.zeros(array.shape, [("tag", "u1"), ("value", array.dtype)])["value"]
    view[...] = array
    return view


LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "spread": spread,
    "records": in_records,
    "big_endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_strides(layout, backend):
    for case in QUICK[::5]:
        x, mask = case.inputs()
        expected = case.run(x, mask, backend=backend)
        if "bfloat16" in (case.dtype, case.result) or arrays_of(expected)[0].ndim == 0:
            continue
        outs = [LAYOUTS[layout](np.ones_like(array)) for array in arrays_of(expected)]
        into(case, with_data(x, LAYOUTS[layout](stored(x))), mask, outs, backend=backend)
        assert_same_bits(tuple(outs), expected, case)


def test_a_strided_out_leaves_its_gaps_alone(backend):
    case = Case("softmax", "float32", (4, 9))
    x, _ = case.inputs()
    memory = np.full((4, 18), 7, np.float32)
    case.run(x, out=memory[:, ::2], backend=backend)
    case.checker(x)(memory[:, ::2])
    assert (memory[:, 1::2] == 7).all()


@pytest.mark.parametrize(("shape", "axis"), [((40, 5), 1), ((40, 70), 1), ((9, 40), 0), ((70, 3), 0)], ids=str)
@pytest.mark.parametrize("op", SOFTMAXES)
def test_a_nan_changes_no_other_row(op, shape, axis, backend):
    case = Case(op, "float32", shape, axis)
    x, _ = case.inputs()
    expected = case.run(x, backend=backend)
    x[1, 1] = expected.swapaxes(axis, 1)[1] = np.nan
    assert_same_bits(case.run(x, backend=backend), expected)
