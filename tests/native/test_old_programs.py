"""Programs compiled against an earlier header keep working. Never edit these declarations: add a release's own."""

import _edgesoftmax
import cffi
import numpy as np
import pytest

HEADER_0_1 = """
typedef struct { size_t size; int32_t type, zero_point; double scale; size_t channels, channel_stride;
                 const double *scales; const int32_t *zero_points; } es_tensor_info;
typedef struct { size_t size; int32_t kind, entry_size; const void *entries; int64_t count; double epsilon; } es_groups;
typedef struct { size_t size; int32_t op, mode; size_t length, inner; double beta; size_t k; const es_groups *groups;
                 int32_t threads, isa; } es_descriptor;
typedef struct { size_t size; const uint8_t *data; size_t rank; const size_t *shape;
                 const ptrdiff_t *strides; } es_mask;
typedef struct { size_t size; const void *plan; size_t outer; const void *input; void *output; const es_mask *mask;
                 void *workspace; } es_call;
enum { ES_SOFTMAX = 1, ES_FLOAT32 = 2, ES_INT8 = 5, ES_GROUP_OFFSETS = 2 };
int32_t es_create(const es_descriptor *, const es_tensor_info *, const es_tensor_info *, void *, size_t, void **);
size_t es_workspace_size(const void *);
int32_t es_run_call(const es_call *);
void es_destroy(void *);
"""

ffi = cffi.FFI()
ffi.cdef(HEADER_0_1)
lib = ffi.dlopen(_edgesoftmax.library_path("edgesoftmax"))


@pytest.fixture
def struct():
    """Makes structs that are followed by garbage, where a later release's fields would lie."""
    kept = []

    def make(name, **fields):
        memory = ffi.new("char[]", b"\xff" * 512)
        kept.append((memory, fields))
        made = ffi.cast(f"{name} *", memory)
        made[0] = ffi.new(f"{name} *", {"size": ffi.sizeof(name), **fields})[0]
        return made

    return make


def softmax(struct, groups=ffi.NULL, mask=ffi.NULL):
    """Of logits whose exponentials are 1, 1, 3 and 9."""
    x, y, plan = ffi.new("int8_t[]", [5, 5, 6, 7]), ffi.new("float[4]"), ffi.new("void **")
    descriptor = struct("es_descriptor", op=lib.ES_SOFTMAX, length=4, inner=1, beta=0.5, groups=groups, threads=1)
    source = struct("es_tensor_info", type=lib.ES_INT8, scale=np.log(9), zero_point=5)
    assert lib.es_create(descriptor, source, struct("es_tensor_info", type=lib.ES_FLOAT32), ffi.NULL, 0, plan) == 0
    workspace = ffi.new("char[]", lib.es_workspace_size(plan[0]))
    call = struct("es_call", plan=plan[0], outer=1, input=x, output=y, mask=mask, workspace=workspace)
    assert lib.es_run_call(call) == 0
    lib.es_destroy(plan[0])
    return list(y)


def test_a_mask(struct):
    keep, shape, strides = ffi.new("uint8_t[]", [1, 1, 1, 0]), ffi.new("size_t[]", [4]), ffi.new("ptrdiff_t[]", [1])
    mask = struct("es_mask", data=keep, rank=1, shape=shape, strides=strides)
    assert softmax(struct, mask=mask) == pytest.approx([0.2, 0.2, 0.6, 0])


def test_groups(struct):
    offsets = ffi.new("int32_t[]", [0, 2, 4])
    groups = struct("es_groups", kind=lib.ES_GROUP_OFFSETS, entry_size=4, entries=offsets, count=2)
    assert softmax(struct, groups=groups) == pytest.approx([0.5, 0.5, 0.25, 0.75])
