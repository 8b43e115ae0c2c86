"""The examples, run as a user runs them."""

import re
import subprocess
import sys

import numpy as np
import pytest

import edgesoftmax as es
from edgesoftmax.tflite.builder import softmax_model
from tests.support.shared import ROOT, shared_path

# They promise to need only the runtime, so the extras are made unimportable.
LAUNCHER = """if True:
    import os, runpy, sys
    sys.modules.update(dict.fromkeys("scipy torch onnx onnxruntime ml_dtypes ai_edge_litert matplotlib".split()))
    sys.argv.pop(0)
    sys.path[0] = os.path.dirname(sys.argv[0])
    runpy.run_path(sys.argv[0], run_name="__main__")
"""


def run(name, *arguments):
    return subprocess.check_output([sys.executable, "-c", LAUNCHER, ROOT / "examples" / name, *arguments], text=True)


def test_speech_confidence_singles_out_the_misheard_words():
    out = run("speech_confidence.py")
    words = re.findall(r"^  (\w+) +([01]\.\d+) ", out, re.MULTILINE)
    doubtful = {word: float(confidence) for word, confidence in words if float(confidence) < 0.97}
    assert len(words) == 22
    assert doubtful == pytest.approx({"firmastep": 0.2, "basile": 0.2}, abs=0.06)
    assert out.count("<- doubtful") == 2
    assert re.search(r"Kernel: +log_softmax_\w+_(scalar|avx2|avx512|neon)\b", out)
    assert float(re.search(r"Worst error: (\S+)", out)[1]) < 5e-5
    assert "plain NumPy" in out


def test_sentence_embeddings_need_no_engine():
    out = run("sentence_embeddings.py", "How do I boil an egg?", "Cook eggs in hot water.", "It is raining.")
    related, unrelated = map(float, re.findall(r"-?\d\.\d\d", out))
    assert related > 0.6 and unrelated < 0.2


def test_ctc_utterances():
    lines = run("ctc_utterances.py").splitlines()
    assert [int(line.split()[0]) for line in lines] == [68, 135, 145]
    assert "turn on the kitchen light (" in lines[0]
    assert [re.search(r"weakest: (\w+)", line)[1] for line in lines[1:]] == ["firmastep", "basile"]


def test_segmentation_finds_the_disc_in_both_layouts():
    lines = run("segmentation_head.py").splitlines()
    assert [line[:4] for line in lines] == ["NCHW", "NHWC"]
    for line in lines:
        share, uncertain, alpha = map(float, re.findall(r"\d+\.\d", line))
        assert share == pytest.approx(100 * np.pi / 16, abs=0.2)
        assert alpha == pytest.approx(256 * np.pi / 16, abs=1)
        assert 0 < uncertain < 2


def test_keyword_spotting(tmp_path):
    logits, probabilities = es.TensorInfo((1, 3), "int8", np.log(2) / 10), es.TensorInfo((1, 3), "int8", 1 / 256, -128)
    (tmp_path / "m.tflite").write_bytes(softmax_model(logits, probabilities))
    np.save(tmp_path / "x.npy", np.array([0, 10, 0], np.int8))
    command = [sys.executable, ROOT / "examples/keyword_spotting.py", "m.tflite", "x.npy", "--words", "no yes silence"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "yes 0.50\n"


def test_sampling_follows_the_k_best_at_the_temperature(tmp_path):
    np.save(tmp_path / "logits.npy", np.tile(np.log([1, 2, 0.5, 4]), (2000, 1)))
    out = run("top_k_sampling.py", tmp_path / "logits.npy", "-k", "2", "--temperature", "0.5")
    counts = np.bincount([int(token) for token in re.findall(r"sampled +(\d+)", out)])
    assert counts[0] == counts[2] == 0
    assert counts[3] / 2000 == pytest.approx(16 / 20, abs=0.03)


def test_sampling_without_a_file():
    assert run("top_k_sampling.py").count("sampled") == 4


def test_sampling_from_a_real_language_model():
    last = run("top_k_sampling.py", shared_path("data/lm_logits.npy")).splitlines()[-1]
    assert "the best is 881 at 0.99187" in last


def test_decoding_over_an_int8_cache_stays_near_float32():
    out = run("int8_cache_decoding.py", "--tokens", "300")
    assert "300 tokens" in out and "cache of 112 KiB" in out
    assert 0 < float(out.split()[-1]) < 0.06
