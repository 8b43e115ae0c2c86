import json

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
        path = tmp_path / "decisions"
        path.write_text("")
        results = invoke(interpreter(m.serialize(*outputs), {"decisions": str(path), **options}), *m.feeds)
        words = []
        for each in map(json.loads, path.read_text().splitlines()):
            words += [f"fused: nodes {' '.join(map(str, each['fused']))}"] * bool(each["fused"])
            words += [f"not fused: {each['not_fused']}"] * bool(each["not_fused"])
            words.append(f"declined: {each['declined']}" if each["declined"] else "taken")
        return results, " / ".join(words)

    return run
