"""Damaged and oversized ONNX files end in a result or an es.Error, quickly and within their own folder."""

import contextlib
import os
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import edgesoftmax as es
from edgesoftmax.onnx import model_file
from tests.formats.onnx_models import make_model, node
from tests.formats.test_onnx_export import grouped_network
from tests.formats.test_onnx_import import CONSTANTS, GLUE, whole_model
from tests.graph.networks import F32, assert_same, random_network, sample

HUGE = 2**40


def scaling_model(**fields):
    model = make_model([node("Mul", "x,c", "y")])
    model.graph.initializer.append(TensorProto(name="c", data_type=TensorProto.FLOAT, **fields))
    return model


def with_external_constant(folder, location, offset=0, dims=(), **more):
    entries = [
        {"key": key, "value": str(value)} for key, value in dict(location=location, offset=offset, **more).items()
    ]
    model = scaling_model(data_location=TensorProto.EXTERNAL, external_data=entries, dims=dims)
    (folder / "head.onnx").write_bytes(model.SerializeToString())
    return folder / "head.onnx"


def test_external_data_is_read_from_inside_the_folder_only(tmp_path):
    folder = tmp_path / "model"
    (folder / "weights").mkdir(parents=True)
    for file in (tmp_path / "outside.bin", tmp_path / "model.bin", folder / "weights" / "c.bin"):
        file.write_bytes(np.float32([7, 2]).tobytes())
    (folder / "link.bin").symlink_to(tmp_path / "outside.bin")
    (folder / "up").symlink_to(tmp_path)

    for length in 0, 4:
        path = with_external_constant(folder, "weights/c.bin", 4, length=length)
        assert_same(es.load(path).run(sample(F32))["y"], 2 * sample(F32))
    with pytest.raises(es.ArgumentError, match="pass the model's path"):
        es.import_onnx(onnx.load(path, load_external_data=False))
    for location in (
        "../outside.bin",
        "../model.bin",
        tmp_path / "outside.bin",
        "link.bin",
        "up/outside.bin",
        "",
        "no",
    ):
        with pytest.raises(es.ArgumentError, match="inside the model's folder"):
            es.load(with_external_constant(folder, location))
    for offset, dims in [(5, ()), (-4, ()), (0, (2**28,))]:
        with pytest.raises(es.ArgumentError, match=r"too short|non-negative"):
            es.load(with_external_constant(folder, "weights/c.bin", offset, dims))
    with pytest.raises(es.ArgumentError, match="length is given as 2"):
        es.load(with_external_constant(folder, "weights/c.bin", length=2))


def move_behind_a_link(path, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    path.rename(target)
    path.symlink_to(os.path.relpath(target, path.parent))


def cached_model(cache, location="c.bin", subfolder=""):
    """A model and its c.bin, laid out as huggingface_hub leaves them."""
    folder = cache / "repository/snapshots/751bff" / subfolder
    folder.mkdir(parents=True)
    (folder / "c.bin").write_bytes(np.float32(2).tobytes())
    path = with_external_constant(folder, location)
    move_behind_a_link(path, cache / "repository/blobs/aa01")
    move_behind_a_link(folder / "c.bin", cache / "repository/blobs/bb02")
    return path


@pytest.mark.parametrize("subfolder", ["", "onnx", "snapshots/1"])
@pytest.mark.parametrize("shared_blobs", [[], ["bb02"], ["aa01", "bb02"]])
def test_a_model_loads_from_a_hub_cache(tmp_path, monkeypatch, subfolder, shared_blobs):
    path = cached_model(tmp_path, subfolder=subfolder)
    for name in shared_blobs:
        move_behind_a_link(tmp_path / "repository/blobs" / name, tmp_path / "blobs" / name[:2] / name)
        (tmp_path / "blobs/.huggingface-shared-blobs").write_text("1\n")
    monkeypatch.chdir(path.parent)
    for source in (path, path.name):
        assert_same(es.load(source).run(sample(F32))["y"], 2 * sample(F32))


@pytest.mark.parametrize(
    ("location", "moved", "target"),
    [
        ("../../blobs/bb02", None, None),
        ("c.bin", "repository/blobs/bb02", "token"),
        ("c.bin", "repository/blobs/bb02", "other/blobs/bb02"),
        ("c.bin", "repository/blobs/bb02", "blobs/bb/bb02"),  # a store without the mark
        ("c.bin", "repository/blobs/aa01", "repository/aa01"),  # a model that is not in the cache
        ("c.bin", "repository/blobs", "elsewhere"),
    ],
)
def test_a_hub_cache_opens_no_other_way_out(tmp_path, location, moved, target):
    path = cached_model(tmp_path, location)
    if moved:
        move_behind_a_link(tmp_path / moved, tmp_path / target)
    assert (path.parent / location).is_file()
    with pytest.raises(es.ArgumentError, match="inside the model's folder"):
        es.load(path)


def test_the_limits_on_bytes_and_nodes(tmp_path, monkeypatch):
    path = tmp_path / "big.onnx"
    with path.open("wb") as file:
        file.truncate(2**31)
    with pytest.raises(es.ArgumentError, match="2147483648 bytes; the limit is 2147483647"):
        es.load(path)
    copies = [node("Identity", f"c{n}", f"c{n + 1}") for n in range(10_000)]
    with pytest.raises(es.ArgumentError, match="10001 nodes; the limit is 10000"):
        es.import_onnx(make_model([*copies, node("Mul", "x,c10000", "y")], c0=np.float32(2)))
    monkeypatch.setattr(model_file, "MAX_NODES", 3)
    with pytest.raises(es.ArgumentError, match="4 nodes; the limit is 3"):
        es.import_onnx(whole_model())


def doubling(operator, start, **attributes):
    return [
        node(operator, f"{start}{'_' * n},{start}{'_' * n}", start + "_" * (n + 1), **attributes) for n in range(60)
    ]


def grouped(shape, **attributes):
    constants = {"i": np.int64([[0], [1]]), "b": np.float64(1)}
    model = make_model(
        [node("ScatterLogSoftmax", "x,i,b", "y", domain="edgesoftmax", **attributes)], shape, **constants
    )
    model.opset_import.add(domain="edgesoftmax", version=1)
    return model


def cut_at_the_end(nodes, **constants):
    return make_model([*nodes, node("Identity", LAST, "cut"), node("Softmax", "cut", "y")], **constants)


def squaring():
    """Each round squares the fixed sizes of a shape, and leaves the one that varies as it was."""
    nodes = [node("Shape", "x", "s0"), node("Shape", "x", "n", end=1), node("Concat", "n,ones", "d", axis=0)]
    for n in range(60):
        nodes += [node("Mul", f"s{n},s{n}", f"m{n}"), node("Div", f"m{n},d", f"s{n + 1}")]
    return make_model([*nodes, node("Reshape", "x,s60", "y")], ones=[1, 1])


LAST = "s" + "_" * 60
BOMBS = {
    "input": (make_model([node("Softmax", "x", "y")], (HUGE,)), "limit"),
    "constant": (scaling_model(dims=[HUGE], raw_data=b"1234"), "limit"),
    "short constant": (scaling_model(dims=[2**28], float_data=[1]), "cannot be read"),
    "reshape": (make_model([node("Reshape", "x,s", "y")], s=np.int64([HUGE])), "limit"),
    "concat": (make_model([*doubling("Concat", "s", axis=0), node("Reshape", f"x,{LAST}", "y")], s=[1]), "limit"),
    "powers": (
        make_model([node("Shape", "x", "s"), *doubling("Mul", "s"), node("Reshape", f"x,{LAST}", "y")]),
        "limit",
    ),
    "squares": (squaring(), "limit of int64"),
    "cut after a growing rank": (cut_at_the_end(doubling("Gather", "s"), s=[[0]]), "does not tell"),
    "cut after a long shape": (
        cut_at_the_end([*doubling("Concat", "s", axis=0)[:40], node("Reshape", f"x,{LAST[:41]}", LAST)], s=[1]),
        "does not tell|for rank 0",  # the second is with ONNX 1.19
    ),
    # These are within the limits, and cost nothing until values of that size arrive.
    "long row": (make_model([node("Exp", "x", "e"), node("Softmax", "e", "y")], (2**35,)), "loaded"),
    "groups": (grouped((2, 2**30), dim=1, dim_size=2**62), "loaded"),
}
LOAD_UNDER_A_CAP = """
import resource, sys
import edgesoftmax as es, onnx
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**28,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for path in sys.argv[1:]:
    try:
        es.load(path, inputs=["cut"] if "cut after" in path else None)
        print("loaded")
    except es.ArgumentError as error:
        print(error)
"""


def test_a_small_file_that_claims_a_huge_tensor_costs_no_memory(tmp_path):
    paths = [tmp_path / f"{name}.onnx" for name in BOMBS]
    for path, (model, _) in zip(paths, BOMBS.values()):
        path.write_bytes(model.SerializeToString())
    done = subprocess.run([sys.executable, "-c", LOAD_UNDER_A_CAP, *paths], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert len(done.stdout.splitlines()) == len(BOMBS)
    for line, (name, (_, expected)) in zip(done.stdout.splitlines(), BOMBS.items()):
        assert re.search(expected, line), name


def seed_files(path):
    """Each file's bytes, with a cut for it."""
    files = [(make_model(nodes, **CONSTANTS).SerializeToString(), {}) for nodes in GLUE.values()]
    for net in [grouped_network(), *map(random_network, range(6))]:
        es.export_onnx(net, path)
        files += [(path.read_bytes(), {}), (path.read_bytes(), {"inputs": onnx.load(path).graph.node[-1].input[:]})]
    return files


def test_a_cut_off_file_is_refused(tmp_path):
    path = tmp_path / "head.onnx"
    es.export_onnx(random_network(1), path)
    content = path.read_bytes()
    for length in [*range(0, len(content), 13), *range(len(content) - 12, len(content))]:
        path.write_bytes(content[:length])
        with pytest.raises(es.ArgumentError, match=r"cut off|opset 0"):
            es.load(path)


def flip_bytes(content, rng):
    changed = np.frombuffer(content, np.uint8).copy()
    for place in rng.integers(len(changed), size=rng.integers(1, 4)):
        changed[place] = rng.choice([rng.integers(256), changed[place] ^ 1 << rng.integers(8), 0, 255])
    return changed.tobytes()


def edit_fields(content, rng):
    """Changes that keep the file well formed, and so reach the converters."""
    model = onnx.ModelProto.FromString(content)
    graph = model.graph

    def pick(choices):
        return choices[rng.integers(len(choices))]

    names = ["", *(each.name for each in (*graph.input, *graph.initializer)), *(each.output[0] for each in graph.node)]
    operators = [each.op_type for nodes in GLUE.values() for each in nodes] + ["Softmax", "Where", "IsInf"]
    for _ in range(rng.integers(1, 3)):
        target, number, kind = pick(graph.node), pick([0, 1, -1, 2, 3, 10, 16, -7, HUGE, -(2**63)]), rng.integers(7)
        if kind == 0:
            target.op_type = pick(operators)
        elif kind == 1:
            target.input[rng.integers(3) :] = [pick(names) for _ in range(rng.integers(3))]
        elif kind == 2:
            name = pick(["axis", "to", "start", "dim", "dim_size", "allowzero", "output_dtype", "perm", "axes"])
            target.attribute.insert(
                0, onnx.helper.make_attribute(name, [number] if name in ("perm", "axes") else number)
            )
        elif kind == 3 and graph.initializer:
            constant = pick(graph.initializer)
            values = np.full(pick([(), (0,), (1,), (3,), (2, 2)]), number).astype(pick(["f4", "i8", "i1", "?", "f8"]))
            constant.CopyFrom(onnx.numpy_helper.from_array(values, constant.name))
        elif kind == 4:
            pick(pick(graph.input).type.tensor_type.shape.dim).dim_value = number
        elif kind == 5:
            pick(graph.input).type.tensor_type.elem_type = rng.integers(20)
        else:
            pick(model.opset_import).version = pick([number, 11, 13, 40])
    return model.SerializeToString()


@pytest.mark.parametrize("mutate", [flip_bytes, edit_fields])
@pytest.mark.parametrize("count", [400, pytest.param(30_000, marks=pytest.mark.full)])
def test_mutated_files(tmp_path, mutate, count):
    path, rng, runs = tmp_path / "head.onnx", np.random.default_rng(0), 0
    files = seed_files(path)
    for number in range(count):
        content, cut = files[number % len(files)]
        path.write_bytes(mutate(content, rng))
        with contextlib.suppress(es.Error):
            net = es.import_onnx(path, **cut)
            model = es.load(net)
            model.explain()
            shapes = {name: [3 if size is None else size for size in info.shape] for name, info in net.inputs.items()}
            if all(np.prod(shape, dtype=float) < 1e5 for shape in shapes.values()):
                model.run({name: np.ones(shapes[name], info.dtype) for name, info in net.inputs.items()})
                runs += 1
            es.export_onnx(net, path)
            es.to_vespa(net)
    assert runs > count / 20
