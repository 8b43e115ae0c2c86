import re

import pytest

import edgesoftmax as es
from tests.tflite.support import interpreter, invoke


@pytest.fixture
def load(tmp_path):
    """`es.load` for the bytes of a model. The file is gone when it returns."""

    def load(content, **arguments):
        path = tmp_path / "my modèle.tflite"
        path.write_bytes(content)
        model = es.load(path, **arguments)
        path.unlink()
        return model

    return load


@pytest.fixture
def decided(tmp_path):
    """Runs a model, and returns its outputs and what the delegate decided."""

    def run(m, *outputs, **options):
        log = tmp_path / "log"
        log.write_text("")
        results = invoke(interpreter(m.serialize(*outputs), {"log": str(log), **options}), *m.feeds)
        return results, " / ".join(re.findall(r"SOFTMAX: ((?:fused|not fused|taken|declined).*)", log.read_text()))

    return run
