"""Files that are no model, or a damaged one."""

import os
import struct
import subprocess
import sys

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.tflite import builder
from edgesoftmax.tflite.flatbuffer import read_flatbuffer
from edgesoftmax.tflite.model_file import read_model_file
from tests.support.shared import ROOT
from tests.tflite import files
from tests.tflite.support import result_info

FLOATS = es.TensorInfo((None, 6), "float32")


def sound_model():
    graph, source = builder.ModelBuilder(), es.TensorInfo((None, 6), "int8", 0.1, 3)
    tensor = graph.softmax(graph.input(source), result_info("softmax", source), beta=0.5)
    tensor = graph.softmax(tensor, result_info("log_softmax", source), log=True)
    tensor = graph.node(builder.DEQUANTIZE, [tensor], FLOATS)
    tensor = graph.node(builder.ADD, [tensor, graph.constant(np.ones(6, np.float32))], FLOATS)
    return graph.serialize([graph.softmax(tensor, FLOATS)])


def one_node(operator, inputs):
    graph = builder.ModelBuilder()
    graph.input(FLOATS)
    return graph.serialize([graph.node(operator, inputs, FLOATS)])


def composite_of(subgraph):
    graph = builder.ModelBuilder()
    return graph.serialize([files.composite(graph, [graph.input(FLOATS)], FLOATS, subgraph)])


HUGE = es.TensorInfo((2**20, 2**20), "float32")
BAD_FILES = {
    "empty": (b"", "not a TFLite model"),
    "text": (b"<!DOCTYPE html><html>Not found</html>", "not a TFLite model"),
    "noise": (b"\x1c\0\0\0TFL3" + np.random.default_rng(0).bytes(500), "damaged or truncated"),
    "huge": (builder.softmax_model(HUGE, HUGE), r"'x'.*\(1048576, 1048576\), past the limit of 2 GiB"),
    "missing tensor": (one_node(builder.RELU, [9]), "tensor 9, which it does not have"),
    "omitted input": (one_node(builder.RELU, [-1]), "tensor -1"),
    "omitted second input": (one_node(builder.ADD, [0, -1]), "tensor -1"),
    "cycle": (one_node(builder.RELU, [1]), "node 0 writes tensor 1"),
    "missing subgraph": (composite_of(7), "subgraph 7, which it does not have"),
    "bare composite": (one_node(files.COMPOSITE, [0]), "node 0 is a composite that names no subgraph"),
    "unknown operator": (one_node(builder.Operator(9999), [0]), "is not a model that .* can load"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_gets_one_clear_line(tmp_path, kind):
    content, message = BAD_FILES[kind]
    (tmp_path / "bad.tflite").write_bytes(content)
    with pytest.raises(es.ArgumentError, match=message) as raised:
        es.load(tmp_path / "bad.tflite")
    assert "bad.tflite" in str(raised.value) and "\n" not in str(raised.value)


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("tensor_type", [5, 13, 14], ids=["string", "resource", "variant"])
def test_a_softmax_must_write_numbers(tmp_path, monkeypatch, log, tensor_type):
    monkeypatch.setitem(builder.TENSOR_TYPES, "bytes", tensor_type)
    (tmp_path / "bad.tflite").write_bytes(builder.softmax_model(FLOATS, es.TensorInfo((1, 6), "S"), log=log))
    with pytest.raises(es.ArgumentError, match="node 0 is a softmax whose output does not hold numbers"):
        read_model_file(tmp_path / "bad.tflite")


def test_a_name_that_is_not_text_does_not_stop_a_model(tmp_path):
    (tmp_path / "odd.tflite").write_bytes(sound_model().replace(b"tensor1", b"tensor\xff"))
    assert "node 0 SOFTMAX, int8 to int8: edgesoftmax" in es.load(tmp_path / "odd.tflite").explain()


def test_a_missing_file_a_folder_and_an_enormous_file(tmp_path):
    path = tmp_path / "model.tflite"
    with pytest.raises(es.ArgumentError, match="No such file"):
        es.load(path)
    path.mkdir()
    with pytest.raises(es.ArgumentError, match="directory"):
        es.load(path)
    path.rmdir()
    path.write_bytes(sound_model())
    os.truncate(path, 2**31)  # a hole, which takes no room
    with pytest.raises(es.ArgumentError, match="limit of 2 GiB"):
        es.load(path)


def test_a_file_cut_off_anywhere_is_refused(tmp_path):
    content, path = sound_model(), tmp_path / "cut.tflite"
    for size in range(len(content.rstrip(b"\0"))):
        path.write_bytes(content[:size])
        with pytest.raises(es.ArgumentError, match=r"not a TFLite model|truncated"):
            read_model_file(path)


def test_a_small_file_cannot_unfold_without_end():
    """One table, listed many times by each of many levels."""
    count, levels = 100, 8
    level = struct.pack("<HHHxxiII", 6, 8, 4, 8, 4, count) + struct.pack(f"<{count}I", *range(4 * count + 8, 8, -4))
    content = struct.pack("<I", 12) + level * levels + struct.pack("<HHxxxxi", 4, 4, 8)
    schema = {}
    schema["children"] = [schema]
    with pytest.raises(es.ArgumentError, match="over and over"):
        read_flatbuffer(content, schema)


def mutants(count):
    rng, content = np.random.default_rng(0), sound_model()
    for index in range(count):
        mutant, at = bytearray(content), int(rng.integers(len(content)))
        if index % 2:
            mutant[at] = rng.integers(256)
        else:
            struct.pack_into("<i", mutant, at & ~3, rng.choice([0, -1, 1, 2, 4, 7, 2**20, 2**31 - 1, -(2**31)]))
        yield mutant


@pytest.mark.parametrize("count", [1000, pytest.param(20000, marks=pytest.mark.full)])
def test_a_mutated_model_runs_or_is_refused(tmp_path, count):
    paths = [tmp_path / f"{index}.tflite" for index in range(count)]
    for path, mutant in zip(paths, mutants(count)):
        path.write_bytes(mutant)
    child = subprocess.run(
        [sys.executable, "-m", "tests.tflite.load_each"],
        input="\n".join(map(str, paths)),
        capture_output=True,
        text=True,
        errors="replace",
        cwd=ROOT,
        timeout=600,
    )
    outcomes = child.stdout.split()
    assert child.returncode == 0, f"mutant {len(outcomes)}: {child.stderr[-2000:]}"
    assert len(outcomes) == count and set(outcomes) == {"ran", "refused"}
