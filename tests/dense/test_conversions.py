"""Quantizing and dequantizing give the very bits of their definitions, in every kernel and in NumPy."""

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.backends import conversions
from edgesoftmax.backends.cpu.library import ffi, lib, struct, supported_isas
from tests.support.cases import INTEGERS

SCALES = [0.1, float(np.float32(0.1)), 0.25, 1 / 3, 7.3e-5, 1e-21, 3e-42, 2e25, 1e100]
SPECIAL = [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1e-45, 3e38, -3e38, 1e9, -1e9, 5e6, -1.3e6]


@pytest.fixture(autouse=True, params=[*supported_isas(), "numpy"])
def implementation(request, monkeypatch):
    if request.param == "numpy":
        monkeypatch.setattr(conversions, "_kernels", lambda: None)
    else:
        monkeypatch.setenv("EDGESOFTMAX_ISA", request.param)
        monkeypatch.setattr(conversions, "round_steps", None)  # so that falling back to NumPy fails


def around_ties(scale, float_type):
    """The floats next to ties, scattered among ordinary and special ones."""
    rng = np.random.default_rng(0)
    with np.errstate(over="ignore"):
        ties = ((np.r_[-300:300, rng.integers(-70_000, 70_000, 400)] + 0.5) * scale).astype(float_type)
        near = [ties, np.nextafter(ties, float_type(np.inf)), np.nextafter(ties, float_type(-np.inf))]
        values = np.concatenate([*near, rng.normal(0, 90 * scale, 60_003), SPECIAL * 40]).astype(float_type)
    return rng.permutation(values)


def quantized(quotients, zero_point, dtype):
    limits = np.iinfo(dtype)
    steps = np.rint(quotients).astype(np.float64) + zero_point
    return np.clip(np.where(np.isnan(steps), -np.inf, steps), limits.min, limits.max).astype(dtype)


def through_layer(x, info, add):
    net = es.Network()
    net.output("y", add(net, net.input("x", info)))
    return es.load(net, backends=["reference"]).run(x)["y"]


@pytest.mark.parametrize("float_type", [np.float32, np.float64])
@pytest.mark.parametrize("dtype", INTEGERS)
def test_quantize_divides_in_float64_and_the_layer_as_onnx_does(dtype, float_type):
    for scale in SCALES:
        x = around_ties(scale, float_type)
        with np.errstate(all="ignore"):
            wide = x.astype(np.float64) / scale
            narrow = x / np.float32(scale) if float(np.float32(scale)) == scale else wide
        np.testing.assert_array_equal(es.quantize(x, dtype, scale, 7).data, quantized(wide, 7, dtype))
        info = es.TensorInfo(x.shape, x.dtype)
        y = through_layer(x, info, lambda net, x, scale=scale: net.quantize(x, dtype, scale, 7))
        np.testing.assert_array_equal(y.data, quantized(narrow, 7, dtype))


def test_ties_among_a_masks_fill():
    x = around_ties(0.1, np.float32)
    x[::3] = -1e9
    with np.errstate(invalid="ignore"):
        expected = quantized(x.astype(np.float64) / 0.1, 7, "int16")
    np.testing.assert_array_equal(es.quantize(x, "int16", 0.1, 7).data, expected)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_dequantize_multiplies_in_float64(dtype):
    limits = np.iinfo(dtype)
    steps = np.resize(np.arange(limits.min, limits.max + 1), 65536 + 77).astype(dtype)
    # The last lies so near a tie of two floats that 3 times it rounds up or down by its lowest bit.
    for scale in [*SCALES, *np.random.default_rng(1).uniform(0, 1, 20).tolist(), (3 + 2.0**-23 + 2.0**-51) / 3]:
        for zero_point in (limits.min, 5):
            x, expected = es.QTensor(steps, scale, zero_point), (steps.astype(np.float64) - zero_point) * scale
            with np.errstate(over="ignore"):
                assert x.dequantize().tobytes() == expected.astype(np.float32).tobytes()
        info = es.TensorInfo(x.shape, dtype, scale, 5)
        assert through_layer(x, info, lambda net, x: net.dequantize(x, "float64")).tobytes() == expected.tobytes()


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("shape", [(3, 5, 19), (9, 2, 1), (1, 1, 1), (2, 0, 3)], ids=str)
@pytest.mark.parametrize("dtype", INTEGERS)
def test_per_channel(dtype, shape, axis):
    rng, along = np.random.default_rng(2), [-1 if each == axis else 1 for each in range(3)]
    x = rng.normal(0, 9, shape).astype(np.float32)
    scales, zero_points = rng.uniform(0.05, 0.2, shape[axis]), rng.integers(0, 100, shape[axis])
    q = es.quantize(x, dtype, scales, zero_points, axis)
    scales, zero_points = scales.reshape(along), zero_points.reshape(along)
    np.testing.assert_array_equal(q.data, quantized(x / scales, zero_points, dtype))
    np.testing.assert_array_equal(q.dequantize(), ((q.data - zero_points) * scales).astype(np.float32))


def test_any_layout_and_type_of_input():
    x = np.random.default_rng(3).integers(-99, 99, (7, 50))
    expected = quantized(x / 0.9, 0, "int8")
    for same in (x, x.tolist(), x.astype(">f4"), x.astype("f2"), np.asfortranarray(x, "f4"), x.astype("i1")):
        np.testing.assert_array_equal(es.quantize(same, "int8", 0.9).data, expected)
    assert es.quantize(np.float32(2.6), "int8", 0.5).dequantize().tolist() == 2.5
    for steps in (x.astype(">i2"), x.astype("i2").T.copy().T, x.astype("i1")[:, ::-1].copy()[:, ::-1]):
        np.testing.assert_array_equal(es.QTensor(steps, 0.5).dequantize(), x / 2)


def test_the_c_functions_refuse_bad_arguments_and_write_nothing():
    memory = np.ones(64, np.uint8)
    reals, steps, f32 = ffi.from_buffer(memory), ffi.from_buffer(memory[32:]), lib.ES_FLOAT32

    def info(**fields):
        return struct("es_tensor_info", **{"type": lib.ES_INT8, "scale": 1.0, **fields})

    scales, zero_points = ffi.new("double[]", [1]), ffi.new("int32_t[]", [0])
    for status, arguments in [
        (lib.ES_ERROR_NULL, (f32, reals, ffi.NULL, steps, 8)),
        (lib.ES_ERROR_NULL, (f32, ffi.NULL, info(), steps, 8)),
        (lib.ES_ERROR_TYPE, (lib.ES_FLOAT16, reals, info(), steps, 8)),
        (lib.ES_ERROR_TYPE, (f32, reals, info(type=f32), steps, 8)),
        (lib.ES_ERROR_QUANTIZATION, (f32, reals, info(scale=0.0), steps, 8)),
        (lib.ES_ERROR_QUANTIZATION, (f32, reals, info(channels=1, scales=scales, zero_points=zero_points), steps, 8)),
        (lib.ES_ERROR_OVERLAP, (f32, reals, info(), steps, 9)),
        (lib.ES_ERROR_TOO_LARGE, (f32, reals, info(), steps, np.iinfo(np.intp).max)),
        (lib.ES_OK, (f32, ffi.NULL, info(), ffi.NULL, 0)),
    ]:
        float_type, source, described, target, count = arguments
        assert lib.es_quantize(*arguments, lib.ES_FLOAT64) == status
        assert lib.es_dequantize(described, target, float_type, source, count) == status
    assert lib.es_quantize(f32, reals, info(), steps, 8, lib.ES_INT8) == lib.ES_ERROR_TYPE
    assert (memory == 1).all()


@pytest.mark.parametrize("shape", [(2, 6), (12, 1)], ids=str)
def test_scales_that_no_longer_fit_the_data_are_refused(shape):
    """A QTensor views its data, whose owner can reshape it."""
    data = np.ones((4, 3), np.int8)
    x = es.QTensor(data, [1.0, 2.0, 3.0, 4.0], 0, channel_axis=0)
    data.resize(shape)
    with pytest.raises(ValueError, match="broadcast"):
        x.dequantize()
