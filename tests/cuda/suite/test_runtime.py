"""Streams, lifetimes and failures, which only the shim can show at will."""

import ctypes
import gc
import itertools
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.backends import get_backend
from edgesoftmax.backends.cuda import arrangement
from edgesoftmax.backends.cuda.library import ffi
from edgesoftmax.backends.cuda.native_plan import native_plan
from tests.support.cases import dtype_of
from tests.support.contract import assert_contract

from .platforms import OnHost, ShimArray, capsule_name, capsule_pointer
from .test_arrays import logits
from .test_graphs import CALLS

NUMPY_HAS_DLPACK_1 = np.lib.NumpyVersion(np.__version__) >= "2.1.0"


def live_allocations(gpu):
    gpu.synchronize()
    return gpu.counter("live_allocations").value


def test_every_producer_hears_the_stream(gpu):
    handle = gpu.stream()
    by_protocol = SimpleNamespace(**{"__cuda_stream__": lambda: (0, handle)})
    named = [handle, SimpleNamespace(cuda_stream=handle), SimpleNamespace(ptr=handle), by_protocol]
    for stream, expected in [(None, 1), (0, 1), (SimpleNamespace(cuda_stream=0), 1), *zip(named, [handle] * 4)]:
        x, y, mask = gpu.put(logits(5)), gpu.put(np.zeros(5, "float32")), gpu.put(np.ones(5, bool))
        es.softmax(x, out=y, mask=mask, stream=stream)
        assert set(x.streams) == set(y.streams) == set(mask.streams) == {expected}
        assert not y.host.any(), "the call waited for the device"
        gpu.finish(expected)
        assert_contract(y.host, x.host, "softmax")


class Tensor(ShimArray):
    is_cuda = False  # so that it takes the general path
    is_pytorchs = True

    def untyped_storage(self):
        return SimpleNamespace(resizable=lambda: self.is_pytorchs)

    def record_stream(self, stream):
        self.recorded = stream


def pretend_pytorch(monkeypatch, current):
    cuda = SimpleNamespace(current_stream=lambda device: SimpleNamespace(cuda_stream=current), ExternalStream=int)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor, cuda=cuda))


def test_work_goes_to_pytorchs_current_stream_unless_another_is_named(gpu, monkeypatch):
    current, named = gpu.stream(), gpu.stream()
    pretend_pytorch(monkeypatch, current)
    x, y = Tensor(logits(5)), Tensor(np.zeros(5, "float32"))
    es.softmax(x, out=y)
    gpu.finish(current)
    assert_contract(y.host, x.host, "softmax")
    es.softmax(logits(5), out=y, backend="cuda")
    assert set(y.streams) == {current}
    y.streams.clear()
    es.softmax(x, out=y, stream=named)
    es.plan(es.softmax, x, stream=named)(x, out=y)
    assert set(y.streams) == {named} and y.recorded == named


@pytest.mark.parametrize(("current", "expected"), [(0, 1), (2, 1), (1 << 15, 1 << 15)])
def test_work_goes_to_cupys_current_stream(gpu, monkeypatch, current, expected):
    streams = SimpleNamespace(ptds=SimpleNamespace(ptr=2))
    runtime = SimpleNamespace(getDevice=lambda: 0)
    cuda = SimpleNamespace(get_current_stream=lambda: SimpleNamespace(ptr=current), Stream=streams, runtime=runtime)

    class CupyArray(ShimArray):
        itemsize = 4
        data = property(lambda self: SimpleNamespace(ptr=self.host.ctypes.data, device_id=self.device))
        flags = property(lambda self: self.host.flags)

    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=CupyArray, cuda=cuda))
    for host, handshakes in [(logits(5), set()), (logits(10)[::2], {expected})]:
        x, y = CupyArray(host), CupyArray(np.zeros(5, "float32"))
        es.softmax(x, out=y)
        assert set(x.streams) == handshakes and not y.host.any()
        gpu.finish(expected)
        assert_contract(y.host, host, "softmax")


def test_pytorch_hears_only_of_its_own_memory(gpu, monkeypatch):
    pretend_pytorch(monkeypatch, gpu.stream())
    x = Tensor(logits(5))
    x.is_pytorchs = False
    assert_contract(gpu.get(es.softmax(x, stream=gpu.stream())), x.host, "softmax")
    assert not hasattr(x, "recorded")


def test_a_generic_stream_of_pytorch(gpu, monkeypatch):
    class Generic(SimpleNamespace):
        stream_id, device_index, device_type = gpu.stream(), 0, 1

    cuda = SimpleNamespace(Stream=lambda stream_id, device_index, device_type: SimpleNamespace(cuda_stream=stream_id))
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor, Stream=Generic, cuda=cuda))
    x = gpu.put(logits(5))
    gpu.get(es.softmax(x, stream=Generic(device=SimpleNamespace(type="cuda"))))
    assert set(x.streams) == {Generic.stream_id}
    with pytest.raises(es.ArgumentError, match="stream must be"):
        es.softmax(x, stream=Generic(device=SimpleNamespace(type="cpu")))


@pytest.mark.parametrize("planned", [False, True])
@pytest.mark.parametrize("name", ["scatter_softmax", "segment_softmax"])
def test_groups_from_the_host_go_on_the_calls_stream(gpu, name, planned):
    function, shape, _, (entries,) = CALLS[name]
    src, stream = gpu.put(logits(*shape)), gpu.stream()
    arrangement._remembered.cache_clear()
    gc.collect()
    held_up = gpu.put(np.zeros(5, "float32"))
    es.softmax(gpu.put(logits(5)), out=held_up)  # on the legacy stream, which nothing may wait for
    waits = gpu.counter("device_waits").value
    for _ in range(2):
        out = gpu.put(np.zeros(shape, "float32"))
        call = es.plan(function, src, entries, stream=stream) if planned else None
        call(src, out=out) if planned else function(src, entries, out=out, stream=stream)
        gpu.finish(stream)
        np.testing.assert_allclose(out.host, function(src.host, entries, backend="reference"), rtol=1e-4, atol=1e-30)
    assert gpu.counter("device_waits").value == waits and not held_up.host.any()


def test_work_that_a_capture_passed_over_is_waited_for_later(gpu):
    x, stream, other = gpu.put(logits(9)), gpu.stream(), gpu.stream()
    step, first = es.plan(es.softmax, x).bind(x, stream=stream), x.host.copy()
    later = es.softmax(step(), stream=other)
    with gpu.capture(stream):
        step()
    gpu.finish(stream)
    x.host[...] = 0
    step()  # overwrites what the other stream has yet to read
    gpu.finish(stream)
    expected = es.softmax(es.softmax(first, backend="reference"), backend="reference")
    np.testing.assert_allclose(gpu.get(later), expected, rtol=1e-5)


def test_a_stream_that_pytorch_has_heard_of_is_never_destroyed(gpu, monkeypatch):
    class Stream:
        ptr = gpu.stream()

    pretend_pytorch(monkeypatch, gpu.stream())
    x, stream = Tensor(logits(5)), Stream()
    es.softmax(x, out=x, stream=stream)
    gpu.synchronize()
    alive = weakref.ref(stream)
    del stream
    assert alive().ptr == x.recorded


def test_a_producer_from_before_dlpack_1(gpu):
    class Old(ShimArray):
        def __dlpack__(self, stream=None):
            return super().__dlpack__(stream)

    x = logits(3, 4)
    assert_contract(gpu.get(es.softmax(Old(x))), x, "softmax")


def test_a_producers_refusal_is_passed_on():
    class Refusing(ShimArray):
        def __dlpack__(self, **_):
            raise BufferError("use tensor.detach()")

    with pytest.raises(es.ArgumentError, match=r"use tensor\.detach"):
        es.softmax(Refusing(logits(3)))


def test_a_lazily_negated_tensor_is_refused():
    class Negated(ShimArray):
        def is_neg(self):
            return True

    with pytest.raises(es.ArgumentError, match="resolve_neg"):
        es.softmax(Negated(logits(3)))


def test_arrays_that_cuda_cannot_use_are_refused(gpu):
    x, room = gpu.put(logits(2, 4)), np.zeros(33, "uint8")
    frozen = np.broadcast_to(x.host, (2, 4))
    repeated = np.lib.stride_tricks.as_strided(logits(4), (2, 4), (0, 4))
    for options, reason in [
        ({"out": ShimArray(frozen)}, "read-?only"),
        ({"out": ShimArray(repeated)}, "broadcast view"),
        ({"out": ShimArray(room[1:].view("float32").reshape(2, 4))}, "multiple of 4|aligned"),
        ({"out": x, "mask": ShimArray(x.host.view(bool)[:, :4])}, "shares memory"),
        ({"out": ShimArray(logits(2, 4), device=1)}, "on cuda:1, but the current device is cuda:0"),
    ]:
        with pytest.raises(es.ArgumentError, match=reason):
            es.softmax(x, **options)


def test_negative_strides(gpu):
    x = logits(5, 6)
    assert_contract(gpu.get(es.softmax(gpu.put(x)[::-1, ::-2])), x[::-1, ::-2], "softmax")


def test_negative_strides_that_cupy_divided_as_unsigned(gpu):
    class Unsigned(ShimArray):
        def __dlpack__(self, stream=None):
            capsule = super().__dlpack__(stream)
            tensor = ffi.cast("es_dlpack_tensor *", capsule_pointer(capsule, capsule_name(capsule)))
            tensor.strides[0:2] = [step % 2**64 // self.dtype.itemsize for step in self.host.strides]
            return capsule

    x, y = logits(5, 6)[::-1, ::-2], np.zeros((5, 3), "float32")[:, ::-1]
    es.softmax(Unsigned(x), out=Unsigned(y))
    gpu.synchronize()
    assert_contract(y, x, "softmax")


def test_a_result_lives_as_long_as_its_consumers(each_chip, gpu):
    x, before = gpu.put(logits(3, 4)), live_allocations(gpu)
    y = es.softmax(x)
    unused, view = y.__dlpack__(), gpu.consume(y)
    del y, unused
    assert live_allocations(gpu) == before + 1
    assert_contract(view.copy(), x.host, "softmax")
    del view
    assert live_allocations(gpu) == before


def test_one_stream_never_waits_for_the_device(gpu):
    waits, stream = gpu.counter("device_waits").value, gpu.stream()
    gpu.consume(es.softmax(gpu.put(logits(3, 4)).T, stream=stream), stream)
    assert gpu.counter("device_waits").value == waits


def test_memory_is_not_freed_under_another_stream(gpu):
    first, second, out = gpu.stream(), gpu.stream(), gpu.put(logits(9))
    y = es.softmax(gpu.put(np.zeros(9, "float32")), stream=first)
    es.softmax(ShimArray(gpu.consume(y, second)), out=out, stream=second)
    del y
    gpu.finish(first)
    np.testing.assert_allclose(gpu.get(out), 1 / 9, rtol=1e-6)


def test_a_stream_object_outlives_the_results_on_it(gpu):
    class Stream:
        ptr = gpu.stream()

        def __del__(self):
            gpu.library.shim_destroy_stream(ctypes.c_void_p(self.ptr))

    stream = Stream()
    alive, view = weakref.ref(stream), gpu.consume(es.softmax(gpu.put(logits(3)), stream=stream), stream.ptr)
    del stream
    assert alive()
    del view
    assert not alive()


def test_a_bound_plan_keeps_its_buffers_and_allocates_nothing(gpu):
    host = logits(17, 8200)
    alive = weakref.ref(host)
    step = es.plan(es.softmax, ShimArray(host).T, 0).bind(ShimArray(host).T, mask=np.ones(17, bool))
    del host
    allocations = gpu.counter("allocations").value
    assert_contract(gpu.get(step()), alive().T, "softmax", 0)
    assert gpu.counter("allocations").value == allocations
    del step
    assert alive() is None


@pytest.mark.parametrize("name", CALLS)
def test_an_unbound_call_plans_only_once(gpu, name, monkeypatch):
    function, shape, count, others = CALLS[name]
    arguments = [
        gpu.put(each) if isinstance(each, np.ndarray) else each for each in (*[logits(*shape)] * count, *others)
    ]
    function(*arguments)
    loads, plans = gpu.counter("loads").value, native_plan.cache_info().misses
    monkeypatch.delattr(arrangement.Arrangement, "__init__")
    function(*arguments)
    assert (gpu.counter("loads").value, native_plan.cache_info().misses) == (loads, plans)


def test_only_a_summary_of_an_index_reaches_the_host(gpu):
    src, index = gpu.put(logits(5000)), gpu.put(np.arange(5000) % 77)
    copied, waits = gpu.counter("bytes_copied").value, gpu.counter("stream_waits").value
    es.scatter_logsumexp(src, index)
    assert gpu.counter("bytes_copied").value - copied < index.host.nbytes + 200  # one copy stays on the device
    assert gpu.counter("stream_waits").value - waits == 2
    es.scatter_softmax_grad(src, src, index)
    assert gpu.counter("stream_waits").value - waits == 3


def test_the_threads_of_a_launch_do_not_depend_on_the_sizes_of_groups(gpu):
    src, threads = gpu.put(logits(5000)), gpu.counter("threads")
    counts = []
    for offsets in ([0, 5000], range(5001)):
        step = es.plan(es.segment_softmax, src, offsets).bind(src)
        threads.value = 0
        step()
        counts.append(threads.value)
    assert counts[0] == counts[1] > 5000 * (1 + 1 / 16)


def test_groups_are_not_freed_under_another_stream_nor_read_on_another_device(gpu):
    src, other = gpu.put(np.zeros(4, "float32")), gpu.stream()
    plan = es.plan(es.scatter_softmax, src, gpu.put(np.array([1, 0, 1, 1])))
    result = plan(src, stream=other)
    gpu.select(1)
    with pytest.raises(es.ArgumentError, match="planned on cuda:0"):
        plan(gpu.put(src.host))
    gpu.select(0)
    arrangement._remembered.cache_clear()
    del plan
    gpu.finish(1)
    np.testing.assert_allclose(gpu.get(result), [1 / 3, 1, 1 / 3, 1 / 3], rtol=1e-6)


def test_a_bound_plan_keeps_its_device_and_restores_the_callers(gpu):
    x = gpu.put(logits(530, 19))
    step = es.plan(es.softmax, x, 0).bind(x)
    gpu.select(1)
    assert_contract(gpu.get(step()), x.host, "softmax", 0)
    assert "sm_87" in get_backend("cuda").describe()


def test_a_host_mask_is_not_expanded(gpu):
    x = ShimArray(np.broadcast_to(np.float32(0), (2**20, 2**20)))
    with pytest.raises(MemoryError, match=f"to allocate {4 * 2**40} bytes"):  # the result; the mask came first
        es.softmax(x, mask=np.broadcast_to(True, x.shape))


def test_every_status_is_checked(gpu):
    x, fail_in, errors = logits(4, 3, 5), gpu.counter("fail_in"), []

    def call():
        return gpu.consume(es.softmax(there.T, (0, 2), mask=[True], stream=gpu.stream()))

    there = gpu.put(x)
    call()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.unraisablehook", lambda report: errors.append(report.exc_type))  # from freeing
        for calls in itertools.count():
            fail_in.value = calls
            try:
                call()
            except es.BackendError as error:
                errors.append(type(error))
            gc.collect(0)
            if fail_in.value >= 0:
                break
            assert errors == [es.BackendError] * (calls + 1)
    fail_in.value = -1
    assert calls > 20


def test_threads_share_a_plan(gpu):
    x = logits(4, 70)
    plan = es.plan(es.softmax, x, backend="cuda")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda stream: plan(x, stream=stream), [gpu.stream() for _ in range(4)]))
    np.testing.assert_array_equal(results, [plan(x)] * 4)


def test_a_consumer_may_ask_for_a_copy(gpu):
    x = logits(3, 4)
    y = es.softmax(gpu.put(x))
    with pytest.raises(BufferError):
        y.__dlpack__(dl_device=(1, 0), copy=False)
    copying = SimpleNamespace(**{"__dlpack__": lambda **options: y.__dlpack__(**options, copy=True)})
    copy, view = gpu.consume(copying), gpu.consume(y)
    gpu.synchronize()
    assert not np.shares_memory(copy, view) and np.array_equal(copy, view)
    if NUMPY_HAS_DLPACK_1:
        assert_contract(np.from_dlpack(y, device="cpu"), x, "softmax")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("options", "device", "flags"), [({}, 2, 0), ({"copy": True}, 2, 2), ({"dl_device": (1, 0)}, 1, 2)]
)
def test_a_capsule_says_whether_it_holds_a_copy(gpu, dtype, options, device, flags):
    capsule = es.softmax(gpu.put(logits(3).astype(dtype_of(dtype)))).__dlpack__(max_version=(1, 0), **options)
    managed = ffi.cast("es_dlpack_versioned *", capsule_pointer(capsule, b"dltensor_versioned"))
    assert (managed.tensor.device_type, managed.flags) == (device, flags)


@pytest.mark.full
def test_pytorch_takes_the_capsules(gpu):
    import torch

    x = logits(3, 40).astype(dtype_of("bfloat16"))
    before = live_allocations(gpu)
    tensor = torch.from_dlpack(OnHost(es.softmax(gpu.put(x))))
    assert live_allocations(gpu) == before + 1 and tensor.dtype == torch.bfloat16
    assert_contract(tensor.view(torch.int16).numpy().view(x.dtype), x, "softmax")
    del tensor
    assert live_allocations(gpu) == before
