"""`accelerate` on an export's folder."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import edgesoftmax as es
from edgesoftmax.accelerating import checking

from .support import Builder, block, normal, run
from .test_files import contents


@pytest.fixture(autouse=True)
def feeds(tmp_path, monkeypatch):
    """A sample for export/encoder.onnx. The decoder takes one more input."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(checking, "SECONDS", 0)
    os.makedirs("export/more")
    os.makedirs("export/.git")
    model, feeds = block()
    onnx.save(model, "export/encoder.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    b = Builder()
    model = block(b)[0]
    b.input(normal(3))
    onnx.save(b.model(model.graph.output[0].name), "export/more/decoder.onnx")
    for name in "config.json", "more/vocab.txt", ".git/HEAD":
        Path("export", name).write_text(name)
    return feeds


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in contents(Path(folder))}


def as_hub_cache():
    os.makedirs("hub/blobs")
    for number, name in enumerate(files_in("export")):
        link = Path("hub/snapshots/abc", name)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(Path("export", name).rename(f"hub/blobs/{number}"), link.parent))
    return "hub/snapshots/abc"


@pytest.mark.parametrize("is_cached", [False, True])
def test_models_are_rewritten_and_other_files_copied(feeds, is_cached):
    (expected,) = run("export/encoder.onnx", feeds)
    source = as_hub_cache() if is_cached else "export"
    for _ in range(2):  # its own result may be replaced
        report = es.accelerate(source, "fast/")
    shutil.rmtree(source.partition("/")[0])
    assert [each.node.partition(": ")[0] for each in report.fused] == ["encoder.onnx", "more/decoder.onnx"]
    assert files_in("fast") == {"encoder.onnx", "more/decoder.onnx", "config.json", "more/vocab.txt"}
    assert Path("fast/more/vocab.txt").read_text() == "more/vocab.txt"
    assert not [name for name in os.listdir() if name.startswith(".")]
    np.testing.assert_allclose(run("fast/encoder.onnx", feeds)[0], expected, atol=1e-5)


def test_samples_go_to_the_models_that_they_fit_best(feeds):
    longer = {**feeds, "input1": normal(3), "label": 1}
    for samples, counts in ([feeds], [1, None]), ([longer, feeds, longer], [1, 2]):
        report = es.accelerate("export", "fast", samples=samples)
        assert [each.check and each.check.samples for each in report.files.values()] == counts
        assert ("more/decoder.onnx: nothing was checked" in str(report)) == (None in counts)


@pytest.mark.parametrize(
    "target, message",
    [
        ("export", "in the source"),
        ("export/fast", "in the source"),
        ("link/fast", "in the source"),
        (".", "holds files of the source"),
        ("fast.onnx", "the folder to write"),
        (None, "the folder to write"),
        ("notes", "not a folder"),
        ("twin", "other content"),
        ("added", "other content"),
        ("edited", "other content"),
    ],
)
def test_a_target_that_would_lose_something_is_refused(tmp_path, target, message):
    os.symlink("export", "link")
    Path("notes").write_text("mine")
    shutil.copytree("export", "twin", ignore=shutil.ignore_patterns(".git", "weights"))
    for name, file in ("added", "more/notes"), ("edited", "config.json"):
        if name == target:
            es.accelerate("export", name)
            Path(name, file).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(es.ArgumentError, match=message):
        es.accelerate("export", target)
    assert contents(tmp_path) == before


def test_a_failure_in_the_last_model_leaves_the_old_target(tmp_path, feeds):
    es.accelerate("export", "fast")
    before, names = contents(tmp_path), os.listdir()
    with pytest.raises(es.ArgumentError, match=r"decoder.onnx: sample 1: input 'input1' is bool"):
        es.accelerate("export", "fast", samples={**feeds, "input1": np.ones(3, bool)})
    assert (contents(tmp_path), os.listdir()) == (before, names)


@pytest.mark.parametrize("leads_to, message", [("absent", "broken link"), ("..", "link to a folder that holds it")])
def test_a_bad_link_is_named(leads_to, message):
    os.symlink(leads_to, "export/more/link")
    with pytest.raises(es.ArgumentError, match=f"export/more/link is a {message}"):
        es.accelerate("export", "fast")
