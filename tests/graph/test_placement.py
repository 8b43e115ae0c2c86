"""Backends in order of preference, and the copies between their memories."""

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.backends import SoftmaxDescriptor, Workload, get_backend, registry
from tests.graph.networks import F32, assert_close, chain, kinds, sample


class DeviceArray:
    """NumPy cannot read it, so a missing copy fails."""

    def __init__(self, memory, device):
        self.memory, self.device, self.shape, self.dtype = memory, device, memory.shape, memory.dtype

    def reshape(self, shape):
        return DeviceArray(self.memory.reshape(shape), self.device)

    def __dlpack_device__(self):
        return 2, 0


class FakeBackend:
    """A backend and its device. It takes softmax or log-softmax, and has the reference backend compute it."""

    def __init__(self, name, takes_log):
        self.name, self.device, self.takes_log, self.copies = name, self, takes_log, []

    def why_unsupported(self, operation):
        descriptor = operation.descriptor
        return (
            None if isinstance(descriptor, SoftmaxDescriptor) and descriptor.log == self.takes_log else "not its kind"
        )

    def create_workload(self, operation):
        return FakeWorkload(get_backend("reference").create_workload(operation), self)

    def empty(self, shape, dtype, stream=None):
        return DeviceArray(np.empty(shape, dtype), self)

    def view(self, array, stream=None):
        return array

    def check_out(self, out, inputs, mask):
        pass

    def copy(self, source, destination, stream=None):
        ends = [isinstance(array, DeviceArray) for array in (source, destination)]
        self.copies.append({(False, True): "in", (True, False): "out", (True, True): "within"}[tuple(ends)])
        np.copyto(*(self.open(array) if isinstance(array, DeviceArray) else array for array in (destination, source)))

    def open(self, array):
        assert array.device is self
        return array.memory


class FakeWorkload(Workload):
    kernel = "fake_kernel"

    def __init__(self, workload, device):
        self.workload, self.device = workload, device

    def run(self, inputs, outputs, mask=None, stream=None):
        self.workload.run([*map(self.device.open, inputs)], [*map(self.device.open, outputs)])


@pytest.fixture
def fakes(monkeypatch, request):
    """Their names differ from test to test, since the plan cache outlives them."""

    def broken():
        raise es.BackendError("no driver")

    made = [FakeBackend(f"{name}-{request.node.name}", name == "logs") for name in ("plain", "logs")]
    monkeypatch.setattr(registry, "_backends", {})
    monkeypatch.setitem(registry._factories, "broken", broken)
    for backend in made:
        monkeypatch.setitem(registry._factories, backend.name, lambda backend=backend: backend)
    return made


def test_each_layer_goes_to_the_first_backend_that_takes_it(fakes):
    plain, _ = fakes
    net = chain(F32, ("softmax",), ("reshape", (-1, 5)), ("softmax", 0), ("log_softmax",))
    model, x = es.load(net, ["broken", plain.name, "cpu"]), sample(F32)
    assert_close(model.run(x)["y"], es.load(net).run(x)["y"])
    assert plain.copies == ["in", "out"]
    text = model.explain()
    assert "skipped backend broken: no driver" in text
    assert text.count(f"backend {plain.name}, kernel fake_kernel") == 2
    assert f"copy x from host to {plain.name}" in text
    assert f"copy softmax_2 from {plain.name} to host" in text
    declined = text[text.index("layer log_softmax_1") :]
    assert "backend cpu, kernel " in declined
    assert f"the {plain.name} backend declines this operation: not its kind" in declined


def test_two_devices_meet_through_the_host(fakes):
    net = chain(F32, ("softmax",), ("log_softmax", 1), ("transpose",), ("softmax",))
    model, x = es.load(net, [fake.name for fake in fakes]), sample(F32)
    assert_close(model.run(x)["y"], es.load(net).run(x)["y"])
    assert [fake.copies for fake in fakes] == [["in", "out", "in", "out"], ["in", "out"]]


def test_a_tensor_is_copied_to_a_device_once(fakes):
    net = es.Network()
    x = net.input("x", F32)
    for axis in range(3):
        net.output(f"y{axis}", net.softmax(x, axis))
    results = es.load(net, [fakes[0].name]).run(sample(F32))
    assert fakes[0].copies == ["in", "out", "out", "out"]
    for axis in range(3):
        assert_close(results[f"y{axis}"], es.softmax(sample(F32), axis))


def test_results_stay_on_the_device_that_the_inputs_are_on(fakes):
    plain, x = fakes[0], sample(F32)
    selected, plain.name = plain.name, "cuda"  # what DLPack calls the arrays' memory
    net = chain(F32, ("softmax",), ("softmax", 1))
    given = DeviceArray(x.copy(), plain)
    model = es.load(net, [selected])
    assert_close(model.run(given)["y"].memory, es.load(net).run(x)["y"])
    assert (plain.copies, kinds(model)) == ([], ["softmax", "softmax"])
    np.testing.assert_array_equal(given.memory, x)
    with pytest.raises(es.ArgumentError, match="cuda memory, where no layer runs"):
        es.load(net).run(given)


def test_nothing_stands_in_for_the_listed_backends(fakes):
    net = chain(F32, ("log_softmax",))
    with pytest.raises(es.BackendError, match=r"no backend takes layer 'log_softmax_1': .*not its kind"):
        es.load(net, [fakes[0].name])
    with pytest.raises(es.BackendError, match="broken: no driver"):
        es.load(net, ["broken"])


def test_a_fused_layer_that_is_declined_names_the_way_out(fakes):
    net, x = chain(F32, ("softmax",), ("log",)), sample(F32)
    with pytest.raises(es.BackendError, match=r"optimize=False, which leaves \['log_1'\]"):
        es.load(net, [fakes[0].name])
    assert_close(es.load(net, [fakes[0].name], optimize=False).run(x)["y"], es.log_softmax(x))
