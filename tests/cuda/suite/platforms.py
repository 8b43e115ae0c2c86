"""Another library's device arrays: PyTorch's on a GPU, and NumPy's, relabelled, on the shim."""

import contextlib
import ctypes
import gc
import itertools
from types import SimpleNamespace

import numpy as np

from tests.support.cases import dtype_of

CPU, CUDA = 1, 2
UNSIGNED = 1  # a type code
# Where the DLTensor lies in each kind of capsule, and two of its fields.
TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}
DEVICE_OFFSET, TYPE_CODE_OFFSET = 8, 20

capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def relabel(capsule, device, type_code=None):
    name = capsule_name(capsule)
    tensor = capsule_pointer(capsule, name) + TENSOR_OFFSETS[name]
    (ctypes.c_int32 * 2).from_address(tensor + DEVICE_OFFSET)[:] = device
    if type_code is not None:
        ctypes.c_uint8.from_address(tensor + TYPE_CODE_OFFSET).value = type_code
    return capsule


class ShimArray:
    """A NumPy array that claims to be on a GPU, and notes the streams that it is asked for."""

    def __init__(self, host, device=0):
        self.host, self.device, self.shape, self.dtype, self.streams = host, device, host.shape, host.dtype, []

    def __getitem__(self, index):
        return ShimArray(self.host[index], self.device)

    def reshape(self, shape):
        return ShimArray(self.host.reshape(shape), self.device)

    @property
    def T(self):
        return ShimArray(self.host.T, self.device)

    def __dlpack_device__(self):
        return CUDA, self.device

    def __dlpack__(self, stream=None, **options):
        self.streams.append(stream)
        code = {"bfloat16": 4, "bool": 6}.get(self.dtype.name)  # which NumPy does not always export
        host = self.host if code is None else self.host.view(f"u{self.dtype.itemsize}")
        return relabel(host.__dlpack__(**options), (CUDA, self.device), code)


class OnHost:
    """One of our results, for a consumer that takes only host memory. It reads on `stream`."""

    def __init__(self, array, stream=None, type_code=None):
        self.array, self.stream, self.type_code = array, stream, type_code

    def __dlpack_device__(self):
        return CPU, 0

    def __dlpack__(self, max_version=None, **_):
        return relabel(self.array.__dlpack__(stream=self.stream, max_version=max_version), (CPU, 0), self.type_code)


class Shim:
    handles = itertools.count(1 << 16, 16)

    def __init__(self):
        import _edgesoftmax

        self.library = ctypes.CDLL(_edgesoftmax.library_path("edgesoftmax_cuda"))
        self.device, self.arrays = 0, []

    def counter(self, name):
        return ctypes.c_int.in_dll(self.library, f"shim_{name}")

    def put(self, array):
        self.arrays.append(ShimArray(np.array(array), self.device))
        return self.arrays[-1]

    def expand(self, array, shape):
        return ShimArray(np.broadcast_to(array.host, shape), self.device)

    def consume(self, array, stream=None):
        if str(getattr(array, "dtype", "")) == "bfloat16":
            return np.from_dlpack(OnHost(array, stream, UNSIGNED)).view(array.dtype)
        return np.from_dlpack(OnHost(array, stream))

    def get(self, array):
        if isinstance(array, ShimArray):
            self.synchronize()
            return array.host.copy()
        stream = self.stream()
        view = self.consume(array, stream)
        self.finish(stream)  # and no other, so the result is right only if the handshake ordered them
        return view.copy()

    def stream(self):
        return next(self.handles)

    def finish(self, stream):
        self.library.shim_finish(ctypes.c_void_p(stream))

    def synchronize(self):
        self.library.shim_synchronize()

    def select(self, device):
        self.device = device
        self.library.shim_set_device(device)

    def assign(self, array, values):
        self.synchronize()
        array.host[...] = values

    def pretend_tensors(self, monkeypatch):
        """PyTorch's CPU tensors claim to be on the GPU. Its own kernels know nothing of our streams, so each launch
        of ours is finished at once."""
        import torch

        from edgesoftmax.backends.cuda import native_plan

        export, consume, stream = torch.Tensor.__dlpack__, torch.from_dlpack, SimpleNamespace(cuda_stream=0)

        class Finishing:
            def __getattr__(_, name, library=native_plan.lib):
                if name != "es_cuda_run":
                    return getattr(library, name)
                return lambda *arguments: library.es_cuda_run(*arguments) or self.synchronize() or 0

        def on_gpu(tensor, stream=None, **options):
            if tensor.requires_grad:
                export(tensor)  # raises
            return relabel(torch.utils.dlpack.to_dlpack(tensor), (CUDA, 0))

        def on_host(tensor):
            raise AssertionError("a tensor is read on the host")

        monkeypatch.setattr(native_plan, "lib", Finishing())
        monkeypatch.setattr(torch, "from_dlpack", lambda array: consume(OnHost(array)))
        monkeypatch.setattr(torch.cuda, "device", lambda device: contextlib.nullcontext())
        for name in ("current_stream", "default_stream"):
            monkeypatch.setattr(torch.cuda, name, lambda device=None: stream)
        monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
        monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda device: 0, raising=False)
        claims = {"is_cuda": True, "get_device": lambda tensor: 0}
        claims |= {"__dlpack__": on_gpu, "__dlpack_device__": lambda tensor: (CUDA, 0)}
        for name, value in {**claims, "record_stream": lambda *_: None, "numpy": on_host}.items():
            monkeypatch.setattr(torch.Tensor, name, value, raising=False)
        return "cpu"

    @contextlib.contextmanager
    def capture(self, stream):
        self.library.shim_begin_capture(ctypes.c_void_p(stream))
        try:
            yield lambda: self.library.shim_replay(ctypes.c_void_p(stream))
        finally:
            self.library.shim_end_capture()


class Torch:
    def __init__(self):
        import torch

        self.torch = torch

    def put(self, array):
        if array.dtype.name == "bfloat16":
            return self.put(array.view("int16")).view(self.torch.bfloat16)
        return self.torch.from_numpy(np.array(array)).cuda()

    def expand(self, array, shape):
        return array.expand(shape)

    def get(self, array):
        if isinstance(array, self.torch.Tensor):
            self.synchronize()
        else:
            array = self.torch.from_dlpack(array)
        if array.dtype == self.torch.bfloat16:
            return array.view(self.torch.int16).cpu().numpy().view(dtype_of("bfloat16"))
        return array.cpu().numpy()

    def stream(self):
        return self.torch.cuda.Stream()

    def synchronize(self):
        self.torch.cuda.synchronize()

    def assign(self, array, values):
        self.synchronize()
        array.copy_(self.put(values))
        self.synchronize()

    @contextlib.contextmanager
    def capture(self, stream):
        gc.collect()  # results must not be freed during a capture
        graph = self.torch.cuda.CUDAGraph()
        with self.torch.cuda.graph(graph, stream=stream):
            yield graph.replay
