import json

import pytest

import edgesoftmax as es
from edgesoftmax.tflite.interpreter import list_nodes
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


@pytest.fixture
def in_8_bits(tmp_path):
    """Runs a model with the option int8. Returns its outputs, the nodes that we left, and the reasons given."""

    def run(m, *outputs, **options):
        path, content = tmp_path / "decisions", m.serialize(*outputs)
        path.write_text("")
        loaded = interpreter(content, {"int8": True, "all_nodes": True, "decisions": str(path), **options})
        decisions = list(map(json.loads, path.read_text().splitlines()))
        taken = {node for each in decisions for node in each["fused"]}
        left = [node.operator for node in list_nodes(loaded) if node.position not in taken]
        reasons = " / ".join(each["declined"] for each in decisions if each["declined"])
        return invoke(loaded, *m.feeds), [name for name in left if name != "DELEGATE"], reasons

    return run
