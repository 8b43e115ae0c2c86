"""Large weights, which stay out of a model's message while it is read, rewritten, saved and loaded."""

import ctypes
import io
import os
import pickle
import tracemalloc

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError

import edgesoftmax as es
from edgesoftmax.onnx import external_data
from edgesoftmax.onnx.wire import read_model

from .support import Builder, accelerated, block, normal, run


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def products(count, width=256):
    b = Builder()
    x = b.input(normal(4, width))
    for seed in range(count):
        x = b.MatMul(x, normal(width, width, seed=seed) / 16)
    return b.model(x), b.feeds


def test_weights_come_through_unchanged_and_in_order(tmp_path):
    model, feeds = products(2)
    odd = [
        onnx.helper.make_tensor("listed", 1, [20000], normal(20000)),
        onnx.numpy_helper.from_array(normal(3), "tiny"),
    ]
    model.graph.initializer.extend([*odd, onnx.numpy_helper.from_array(normal(20000), "unread")])
    model.graph.initializer[0].doc_string = "a note, which is stored after the data"
    assert accelerated(model, tmp_path)[0] == model
    np.testing.assert_array_equal(*es.load("source.onnx").run(feeds).values(), *run(model, feeds))


def test_damaged_bytes_are_read_as_protobuf_reads_them(monkeypatch):
    monkeypatch.setattr(external_data, "LARGE_BYTES", 16)
    whole, random, outside = products(3, width=2)[0].SerializeToString(), np.random.default_rng(0), 0
    for _ in range(1000):
        content = bytearray(whole * random.integers(1, 3))  # two messages in a row are one
        content[random.integers(len(content))] = random.integers(256)
        content = bytes(content[: None if random.integers(9) else random.integers(len(content))])
        try:
            expected = onnx.ModelProto.FromString(content)
        except DecodeError:
            with pytest.raises(DecodeError):
                read_model(io.BytesIO(content), len(content))
            continue
        model = read_model(io.BytesIO(content), len(content))
        for tensor in (each for each in model.graph.initializer if each.data_location and len(each.external_data) == 3):
            offset, length = (int(entry.value) for entry in tensor.external_data[1:])
            tensor.raw_data, outside = content[offset : offset + length], outside + 1
            external_data.forget_location(tensor)
        assert model == expected
    assert outside > 1000


def test_accelerating_holds_one_weight_at_a_time():
    onnx.save(block()[0], "small.onnx")
    es.accelerate("small.onnx", "fast.onnx")  # the imports must not count
    onnx.save(products(20)[0], "model.onnx")
    tracemalloc.start()  # it sees what is read from a file, or written to one
    try:
        es.accelerate("model.onnx", "fast.onnx")
        assert tracemalloc.get_traced_memory()[1] < os.path.getsize("model.onnx") / 4
    finally:
        tracemalloc.stop()


def test_new_weights_past_the_limit_go_beside_the_target(monkeypatch):
    model, feeds = products(3)
    onnx.save(model, "model.onnx")
    es.accelerate("model.onnx", "whole.onnx", int8=True)
    monkeypatch.setattr(external_data, "MAX_MODEL_BYTES", 100_000)
    es.accelerate("model.onnx", "fast.onnx", int8=True)
    loaded = es.load("model.onnx", int8=True)
    os.remove("model.onnx")
    assert os.path.getsize("fast.onnx") < 10_000 < os.path.getsize("fast.onnx.data") < 500_000
    (expected,) = run("whole.onnx", feeds)
    np.testing.assert_array_equal(run("fast.onnx", feeds)[0], expected)
    for each in loaded, pickle.loads(pickle.dumps(loaded)), es.load("fast.onnx"):
        np.testing.assert_array_equal(*each.run(feeds).values(), expected)


def test_a_loaded_model_shares_its_packed_weights_with_the_runtime():
    model, feeds = products(1)
    onnx.save(model, "model.onnx")
    loaded = es.load("model.onnx", int8=True)
    (before,), (packed,) = loaded.run(feeds).values(), loaded.__getstate__().weights.values()
    ctypes.memset(packed.ctypes.data + 1000, 0, 1000)
    assert not np.array_equal(*loaded.run(feeds).values(), before)


def test_where_load_takes_int8():
    b = Builder()
    onnx.save(b.model(b.Softmax(b.input(normal(2, 5)))), "head.onnx")
    assert es.load("head.onnx", int8=True).explain() == es.load("head.onnx").explain()
    for source, options in (es.import_onnx("head.onnx"), {}), ("head.onnx", {"optimize": False}):
        with pytest.raises(es.ArgumentError, match="int8"):
            es.load(source, int8=True, **options)
