"""Bad arguments to the C interface get a status, and nothing is written."""

import numpy as np
import pytest

import edgesoftmax as es

from .calls import NULL, constant, ffi, lib, mask_of, pointer, struct

SIZE_MAX = 256 ** ffi.sizeof("size_t") - 1
FLOAT32 = {"type": lib.ES_FLOAT32}
INT8 = {"type": lib.ES_INT8, "scale": 0.1}
CHANNELS = {
    **INT8,
    "channels": 2,
    "channel_stride": 1,
    "scales": ffi.new("double[]", [0.1, 0.2]),
    "zero_points": ffi.new("int32_t[]", [0, 0]),
}


def arguments(source=FLOAT32, result=FLOAT32, **changes):
    descriptor = struct("es_descriptor", **{"op": lib.ES_SOFTMAX, "length": 4, "inner": 1, "beta": 1, **changes})
    return [descriptor[0], struct("es_tensor_info", **source)[0], struct("es_tensor_info", **result)[0]]


def create(**changes):
    plan = ffi.new("es_plan **")
    assert lib.es_create(*arguments(**changes), NULL, 0, plan) == lib.ES_OK
    return ffi.gc(plan[0], lib.es_destroy)


BAD_PLANS = {
    "struct_size": [{"size": 0}, {"size": 9999}, {"source": {**INT8, "size": 4}}, {"result": {**INT8, "size": 0}}],
    "descriptor": [
        *({"op": op} for op in (0, -1, 99)),
        {"mode": 2},
        {"threads": -1},
        {"threads": 257},
        {"k": 1},
        {"op": lib.ES_TOP_K, "k": 5},
    ],
    "type": [
        {"source": {"type": 0}},
        {"result": {"type": 99}},
        {"op": lib.ES_LOGSUMEXP, "result": INT8},
        {"op": lib.ES_TOP_K, "k": 1, "result": {"type": lib.ES_INT32}},
        {"op": lib.ES_SOFTMAX_GRAD, "source": INT8, "result": INT8},
    ],
    "beta": [{"beta": beta} for beta in (0, np.nan, np.inf, -1e31, 1e-31, 5e-324)],
    "inner": [{"inner": 0}, {"inner": 0, "op": lib.ES_LOGSUMEXP}],
    "quantization": [
        *({side: {**INT8, "scale": scale}} for side in ("source", "result") for scale in (0, -1, np.nan, np.inf)),
        {"source": {**INT8, "zero_point": 128}},
        {"result": {**INT8, "type": lib.ES_UINT8, "zero_point": -1}},
        {"source": {**CHANNELS, "channel_stride": 0}},
        {"source": {**CHANNELS, "scales": ffi.new("double[]", [0.1, 0])}},
    ],
    "null": [{"source": {**CHANNELS, "scales": NULL}}, {"result": {**CHANNELS, "zero_points": NULL}}],
    "too_large": [{"length": SIZE_MAX}, {"inner": SIZE_MAX // 4 + 1}, {"length": SIZE_MAX // 2 + 1, "inner": 2}],
    "isa": [{"isa": isa} for isa in range(-1, 9) if isa and not lib.es_isa_supported(isa)],
    "unsupported": [{"mode": lib.ES_MODE_TFLITE, "source": {"type": lib.ES_FLOAT64}}],
}


@pytest.mark.parametrize("error", BAD_PLANS)
def test_a_bad_plan(error):
    for changes in BAD_PLANS[error]:
        plan = ffi.new("es_plan **", ffi.cast("es_plan *", 1))
        assert lib.es_create(*arguments(**changes), NULL, 0, plan) == constant(f"error_{error}"), changes
        assert plan[0] == NULL
        assert lib.es_plan_size(*arguments(**changes), ffi.new("size_t *")) == constant(f"error_{error}")


@pytest.mark.parametrize("field", ["beta", "inner"])
def test_a_forgotten_field_is_named(field):
    status = lib.es_plan_size(*arguments(**{field: 0}), ffi.new("size_t *"))
    assert field in ffi.string(lib.es_status_message(status)).decode()


def test_a_beta_of_zero_that_is_meant_gives_uniform_rows():
    plan, x = create(beta=0, allows_zero_beta=1), np.arange(4, dtype=np.float32)
    scratch = np.empty(lib.es_workspace_size(plan), np.uint8)
    assert es.softmax(x, beta=0).tolist() == [0.25] * 4
    assert lib.es_run(plan, 1, pointer(x), pointer(x), NULL, pointer(scratch)) == lib.ES_OK
    assert x.tolist() == [0.25] * 4


def test_python_takes_a_tensor_that_is_empty_behind_its_rows():
    x = np.zeros((2, 2**20, 0), np.float32)
    assert es.softmax(x, axis=1).shape == es.softmax(x, axis=1, mask=x > 0, bias=x).shape == x.shape
    assert es.logsumexp(x, axis=1).shape == (2, 0) and es.top_k(x, 3, axis=1)[1].shape == (2, 3, 0)
    assert es.segment_softmax(x[:, :4], [0, 1, 4], axis=1).shape == (2, 4, 0)
    assert np.allclose(es.softmax(np.zeros((2, 3, 1), np.float32), axis=1), 1 / 3)  # by the same cached plan
    assert es.top_k(np.arange(3, dtype=np.float32).reshape(1, 3, 1), 3, axis=1)[1].ravel().tolist() == [2, 1, 0]


@pytest.mark.parametrize("missing", range(4))
def test_a_null_argument(missing):
    *inputs, plan = (NULL if at == missing else each for at, each in enumerate([*arguments(), ffi.new("es_plan **")]))
    assert lib.es_create(*inputs, NULL, 0, plan) == lib.ES_ERROR_NULL
    assert lib.es_plan_size(*inputs, NULL if missing == 3 else ffi.new("size_t *")) == lib.ES_ERROR_NULL


def test_a_null_plan():
    lib.es_destroy(NULL)
    assert lib.es_workspace_size(NULL) == 0 and ffi.string(lib.es_kernel_name(NULL)) == b""
    assert lib.es_run(NULL, 1, NULL, NULL, NULL, NULL) == lib.ES_ERROR_NULL
    assert lib.es_run_top_k(NULL, 1, NULL, NULL, NULL, NULL, NULL) == lib.ES_ERROR_NULL
    assert lib.es_run_grad(NULL, 1, NULL, NULL, NULL, NULL, NULL) == lib.ES_ERROR_NULL
    assert lib.es_isa_default(NULL) == lib.ES_ERROR_NULL


def test_too_little_memory_for_the_plan():
    size, plan = ffi.new("size_t *"), ffi.new("es_plan **")
    assert lib.es_plan_size(*arguments(source=INT8), size) == lib.ES_OK
    memory = np.zeros(size[0], np.uint8)
    assert lib.es_create(*arguments(source=INT8), pointer(memory), size[0] - 1, plan) == lib.ES_ERROR_MEMORY
    assert not memory.any()


def test_no_mask_is_read_where_k_is_zero():
    plan, x = create(op=lib.ES_TOP_K, k=0), np.zeros(4, np.float32)
    scratch, bad = np.empty(lib.es_workspace_size(plan), np.uint8), mask_of(x > 0, (3, 4))
    assert lib.es_run_top_k(plan, 1, pointer(x), NULL, NULL, bad[0], pointer(scratch)) == lib.ES_OK


def test_a_bad_run_writes_nothing():
    memory, keep = np.arange(64, dtype=np.float32), np.ones(4, bool)
    x, shifted, y, indices = (pointer(memory[start:]) for start in (0, 1, 8, 16))
    softmax, widening = create(), create(result={"type": lib.ES_FLOAT64})
    top_k, logsumexp = create(op=lib.ES_TOP_K, k=4), create(op=lib.ES_LOGSUMEXP)
    scratch = np.empty(max(map(lib.es_workspace_size, (softmax, widening, top_k, logsumexp))), np.uint8)
    workspace = pointer(scratch)
    masks = {
        "mask": [mask_of(keep, (1, 4)), mask_of(keep, (3, 4)), mask_of(keep, (2, 4), rank=33)],
        "null": [mask_of(keep, (2, 4), **{field: NULL}) for field in ("data", "strides")],
        "struct_size": [mask_of(keep, (2, 4), size=0)],
    }
    runs = [
        ("null", lib.es_run(softmax, 2, NULL, y, NULL, workspace)),
        ("null", lib.es_run(softmax, 2, x, NULL, NULL, workspace)),
        ("null", lib.es_run_top_k(top_k, 2, x, y, NULL, NULL, workspace)),
        ("too_large", lib.es_run(softmax, SIZE_MAX // 8, x, y, NULL, workspace)),
        ("overlap", lib.es_run(softmax, 2, x, shifted, NULL, workspace)),
        ("overlap", lib.es_run(softmax, 2, shifted, x, NULL, workspace)),
        ("overlap", lib.es_run(widening, 2, x, x, NULL, workspace)),
        ("overlap", lib.es_run(logsumexp, 2, x, x, NULL, workspace)),
        ("overlap", lib.es_run_top_k(top_k, 2, x, x, indices, NULL, workspace)),
        ("overlap", lib.es_run_top_k(top_k, 2, x, y, y, NULL, workspace)),
        ("entry", lib.es_run(top_k, 2, x, y, NULL, workspace)),
        ("entry", lib.es_run_top_k(softmax, 2, x, y, indices, NULL, workspace)),
        ("entry", lib.es_run_grad(softmax, 2, x, x, y, NULL, workspace)),
        *((error, lib.es_run(softmax, 2, x, y, mask[0], workspace)) for error in masks for mask in masks[error]),
    ]
    assert [status for _, status in runs] == [constant(f"error_{error}") for error, _ in runs]
    assert memory.tolist() == list(range(64))


def test_a_missing_workspace():
    plan, x = create(op=lib.ES_TOP_K, length=5000, k=5000), np.zeros(20000, np.float32)
    assert lib.es_workspace_size(plan) > 0
    buffers = [pointer(x[start:]) for start in (0, 5000, 10000)]
    assert lib.es_run_top_k(plan, 1, *buffers, NULL, NULL) == lib.ES_ERROR_NULL


def test_an_empty_batch_needs_no_buffers():
    assert lib.es_run(create(), 0, NULL, NULL, NULL, NULL) == lib.ES_OK


def test_each_status_has_its_own_message():
    statuses = [getattr(lib, name) for name in dir(lib) if name.startswith("ES_ERROR_")] + [lib.ES_OK, -1]
    assert len({ffi.string(lib.es_status_message(status)) for status in statuses}) == len(statuses)


def test_the_library_and_the_package_have_one_version():
    assert ffi.string(lib.es_version()).decode() == es.__version__
