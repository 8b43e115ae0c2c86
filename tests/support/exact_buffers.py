"""A pytest plugin: ONNX Runtime allocates each tensor alone, so that AddressSanitizer sees its ends."""

import onnxruntime


class _WithoutArena(onnxruntime.SessionOptions):
    def __init__(self):
        super().__init__()
        self.enable_cpu_mem_arena = self.enable_mem_pattern = self.enable_mem_reuse = False


onnxruntime.SessionOptions = _WithoutArena
