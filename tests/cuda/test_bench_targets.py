"""The verdicts of the GPU benchmark, on times that are made up."""

import pytest

from tools.cuda.bench import Job, Result


@pytest.mark.parametrize(
    ("width", "seconds", "misses"),
    [
        (128, {"copy": 0.86, "torch": 1.2, "compiled": 0.99}, []),
        (32768, {"copy": 0.84}, ["under 85% of the copy"]),
        (65536, {"copy": 0.6, "torch": 1.1}, []),
        (65536, {"copy": 0.6, "torch": 0.9, "compiled": 0.97}, ["loses to torch", "loses to compiled"]),
    ],
)
def test_misses(width, seconds, misses):
    result = Result(Job("softmax", "float32", (width,)), "kernel", {"ours": 1.0, **seconds})
    assert result.misses() == misses
    assert str(result).endswith(", ".join(misses)) and "nan" not in str(result)
