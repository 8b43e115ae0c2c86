"""A loaded model in a copy, a spawned worker and a forked child."""

import copy
import multiprocessing
import pickle

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.tflite import builder
from tests.support.contract import assert_contract
from tests.support.processes import run_python
from tests.tflite import files
from tests.tflite.support import logits


def projection_then_softmax():
    """Enough work for the workers of XNNPACK and of the delegate."""
    graph, info = builder.ModelBuilder(), es.TensorInfo((512, 256), "float32")
    inputs = [graph.input(info), graph.constant(np.eye(256, dtype=np.float32))]
    y = graph.softmax(graph.node(builder.FULLY_CONNECTED, inputs, info), info, name="y")
    return files.serialize([graph], [[y]], [("serve", 0, {"x": 0}, {"p": y})])


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
@pytest.mark.parametrize("backends", [None, ["reference", "cpu"]])
def test_a_copy_keeps_the_settings_and_needs_no_file(load, clone, backends):
    model = load(projection_then_softmax(), backends=backends, mode="tflite", threads=2, signature="serve")
    twin, x = clone(model), logits("float32", (512, 256))
    assert twin.explain() == model.explain()
    assert ("skipped backend reference" in twin.explain()) == bool(backends)
    del model
    assert_contract(twin.run(x)["p"], x, "softmax")


def test_a_model_reaches_a_spawned_worker(load):
    model, x = load(projection_then_softmax()), logits("float32", (512, 256))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_contract(pool.apply_async(model.run, [x]).get(120)["y"], x, "softmax")


FORKS = """
import os, signal, sys, threading, time

x = np.random.default_rng(0).normal(size=(512, 256)).astype(np.float32)
model = es.load(os.environ["MODEL"], threads=int(os.environ["THREADS"]))
os.remove(os.environ["MODEL"])
expected = model.run(x)["y"]

def fork(child):
    process = os.fork()
    if not process:
        signal.alarm(30)
        child()
        sys.exit()  # and not os._exit: no destructor may hang either
    assert os.waitpid(process, 0)[1] == 0

def run():
    assert np.array_equal(model.run(x)["y"], expected)

def start_threads(count):
    for _ in range(count):
        threading.Thread(target=time.sleep, args=[600], daemon=True).start()

fork(lambda: None)
# At some count, a new worker gets the handle of the parent's, and the old interpreter's destructor would wait for it.
for count in range(5):
    fork(lambda: (start_threads(count), run()))
fork(lambda: (run(), fork(run), run()))

done = threading.Event()

def keep_running():
    while not done.is_set():
        model.run(x)

thread = threading.Thread(target=keep_running, daemon=True)
thread.start()
for _ in range(5):
    fork(run)
done.set()
thread.join()
run()
"""


@pytest.mark.parametrize("threads", ["1", "2"])
def test_a_child_runs_a_model_that_was_idle_or_running_at_the_fork(tmp_path, threads):
    (tmp_path / "m.tflite").write_bytes(projection_then_softmax())
    run_python(FORKS, MODEL=str(tmp_path / "m.tflite"), THREADS=threads)
