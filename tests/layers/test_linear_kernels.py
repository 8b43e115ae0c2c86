"""Each instruction set's linear kernel against NumPy's integers. These also run on emulated CPUs."""

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.backends.cpu.library import ffi, lib
from tests.native.calls import constant, pointer, struct
from tests.support.fences import Fenced, read_only_copy

from .support import in_integers, normal, rotated, unpacked

# Rows, inputs and outputs, round each tile, chunk, batch, block, panel and strip.
SHAPES = [
    *((rows, 40, 81) for rows in (*range(1, 14), 23, 24, 25, 29, 30, 31, 61)),
    *(
        (7, inputs, 17)
        for inputs in (1, 2, 31, 32, 33, 64, 96, 128, 129, 255, 256, 257, 352, 385, 512, 700, 769, 1537, 3073)
    ),
    *((rows, 33, outputs) for rows in (1, 2, 7) for outputs in (1, 15, 16, 32, 33, 48, 63, 64, 65, 128, 130)),
    *((rows, 3, 2) for rows in (431, 433, 505, 541, 1090)),
]


def run_fenced(x, w, bias, residual, isa, at_end):
    """Through the C interface, with every buffer against a page that faults."""
    packed, weights = read_only_copy(np.frombuffer(w.packed, np.uint8), at_end), ffi.new("es_weights *")
    assert lib.es_open_weights(pointer(packed), len(packed), weights) == lib.ES_OK
    y = Fenced(residual.nbytes, at_end).bytes.view(np.float32).reshape(residual.shape)
    arrays = {
        name: read_only_copy(each, at_end) for name, each in {"input": x, "bias": bias, "residual": residual}.items()
    }
    floats, size = struct("es_tensor_info", type=lib.ES_FLOAT32), ffi.sizeof("es_operand")
    fields = [(size, constant(name), floats[0], pointer(each)) for name, each in {**arrays, "output": y}.items()]
    operands = ffi.new("es_operand[]", [*fields, (size, lib.ES_WEIGHTS, ffi.NULL, weights)])
    descriptor = struct("es_descriptor", op=lib.ES_LINEAR, length=x.shape[1], inner=1, isa=constant(f"isa_{isa}"))
    needed, plan = ffi.new("size_t *"), ffi.new("es_plan **")
    assert lib.es_plan_size_operands(descriptor[0], operands, 5, needed) == lib.ES_OK
    memory = Fenced(needed[0], at_end)
    assert lib.es_create_operands(descriptor[0], operands, 5, pointer(memory.bytes), needed[0], plan) == lib.ES_OK
    memory.make_read_only()
    workspace = Fenced(lib.es_workspace_size(plan[0]), at_end).bytes
    assert lib.es_run_operands(plan[0], len(x), operands, 4, pointer(workspace)) == lib.ES_OK
    return y


def test_every_size_gives_the_exact_sums_within_its_buffers(cpu_backend):
    for rows, inputs, outputs in SHAPES:
        print(rows, inputs, outputs)  # the last line printed names the shape that faulted
        x, bias, residual = normal(rows, inputs), normal(outputs), normal(rows, outputs, seed=1)
        w = es.Weights(normal(outputs, inputs, seed=2))
        expected = in_integers(x, w, bias) + residual
        for at_end in (True, False):
            np.testing.assert_array_equal(run_fenced(x, w, bias, residual, cpu_backend[4:], at_end), expected)


def unrotated(rows):
    """What the rotation turns into these. Their length must need no padding."""
    return np.float32(rows @ rotated(np.eye(rows.shape[1])).T / 16)


def test_the_largest_bytes_saturate_nothing(cpu_backend):
    """Rows of 255 and of 1, once unsigned, meet pairs of weights at both of their limits."""
    pairs = [(1, 1), (-1, -1), (127, 1), (-127, -1), (127, -127)]
    w = es.Weights(unrotated(np.tile(pairs, 128)))
    x = unrotated(np.tile([(1, 1), (-1, -1), (1, -1), (-1, 1)], 128))
    assert unpacked(w)[2][:, :2].tolist() == [[64, 64], [-64, -64], [127, 1], [-127, -1], [127, -127]]
    for rows in (x, x[:1], np.tile(x, (3, 1))):
        np.testing.assert_array_equal(es.linear(rows, w, backend=cpu_backend), in_integers(rows, w))


def test_the_longest_sum_fits(cpu_backend):
    """Each of 131,072 products is 127 times 127."""
    w = es.Weights(np.ones((1, 131072), np.float32))
    packed = np.frombuffer(w.packed, np.int8).copy()
    packed[576:].reshape(-1, 16, 4)[:, 0] = [127, -127, 127, -127]
    packed[320:324] = 0  # their sum
    w = es.Weights.from_packed(packed)
    x = w.dequantize()
    y = es.linear(np.vstack([x, -x]), w, backend=cpu_backend)
    np.testing.assert_allclose(y[:, 0], np.square(x, dtype=float).sum() * np.array([1, -1]), rtol=1e-5)


@pytest.mark.parametrize("shape", [(1, 512, 1000), (70, 300, 200), (600, 512, 3)], ids=str)
def test_threads_change_no_bit(shape, cpu_backend):
    rows, inputs, outputs = shape
    x, w = normal(rows, inputs), es.Weights(normal(outputs, inputs))
    np.testing.assert_array_equal(es.linear(x, w, threads=3, backend=cpu_backend), in_integers(x, w))


def products(x, matrix, backend, **options):
    return es.linear(np.float32(x), es.Weights(matrix), backend=backend, **options)


@pytest.mark.parametrize(
    ("x", "matrix", "expected"),
    [
        ([1] * 640, np.full((1, 640), 127.0), [81280]),
        ([-128, -128], es.QTensor(np.int8([[-128, -128]]), 1.0), [32768]),
        ([1e-37] * 32, np.ones((1, 32)), [3.2e-36]),
        ([1e-37] * 32, np.full((1, 32), 1e37), [32]),
        ([3e38] * 300, np.full((1, 300), 1e-30), [9e10]),
        ([3e38, 3e38, -3e38], [[1.0, 1.0, 1.0]], [3e38]),
        ([1e-10] * 32, np.float32([[3e38] * 32, [1e-20] * 32]), [9.6e29, 3.2e-29]),
        ([1] * 40, [[1.0] * 40, [2.0] * 40], [40, 80]),
    ],
)
def test_known_products(x, matrix, expected, backend):
    np.testing.assert_allclose(products(x, matrix, backend), expected, rtol=0.02)


def test_a_row_does_not_depend_on_its_batch(backend):
    alone, beside = products([[1, 2]], [[1.0, 1.0]], backend), products([[1, 2], [1000, 0]], [[1.0, 1.0]], backend)
    assert alone[0] == beside[0] == pytest.approx(3, rel=0.02)


def test_zeros_give_the_bias(backend):
    bias = normal(70)
    np.testing.assert_array_equal(products(np.zeros(40), normal(70, 40), backend, bias=bias), bias)
    np.testing.assert_array_equal(products(normal(40), np.zeros((70, 40)), backend, bias=bias), bias)


@pytest.mark.parametrize("activation", [None, "relu", "gelu"])
@pytest.mark.parametrize("flaw", [np.nan, np.inf, -np.inf])
def test_a_row_that_is_not_finite_gives_nan_and_spoils_no_other(flaw, activation, backend):
    for inputs in (32, 350):
        x, matrix = normal(10, inputs), normal(20, inputs)
        clean = products(x, matrix, backend, activation=activation)
        x[np.arange(0, 10, 2), np.linspace(0, inputs - 1, 5, dtype=int)] = flaw
        y = products(x, matrix, backend, activation=activation)
        assert np.isnan(y[::2]).all()
        np.testing.assert_array_equal(y[1::2], clean[1::2])


def activated(y, activation, backend):
    """A row of zeros gives the activation of the bias."""
    return products([0], np.ones((len(y), 1)), backend, bias=np.float32(y), activation=activation)


@pytest.mark.parametrize("activation", ["relu", "gelu", "gelu_tanh", "silu"])
def test_activations_keep_their_bound(activation, cpu_backend):
    y = np.r_[np.linspace(-25, 25, 4001), np.geomspace(1e-30, 3e38, 200), -np.geomspace(1e-30, 3e38, 200)]
    exact = activated(y, activation, "reference")
    assert (abs(activated(y, activation, cpu_backend) - exact) <= 1e-4 * np.maximum(1, abs(exact))).all()


def test_the_tails_of_gelu(cpu_backend):
    assert activated([-14, 12, -1e30], "gelu", cpu_backend) == pytest.approx([0, 12, 0], abs=1e-20)
