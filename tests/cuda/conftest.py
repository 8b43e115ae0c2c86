"""The suite needs a CUDA library to test: test_on_shim.py and `make test-gpu` each bring one and say which."""

import os

collect_ignore = {
    None: ["suite"],
    "shim": ["suite/test_hardware.py"],
    "gpu": ["suite/test_runtime.py"],
}[os.environ.get("EDGESOFTMAX_TEST_CUDA")]
