"""An accelerated block, run by examples/c/embed.c in ONNX Runtime: on the PC and on aarch64."""

import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

import edgesoftmax as es
from tests.onnxruntime.support import Builder, normal, operators, run
from tools.arm.machines import A53, A76, HOST, N2, ROOT

HEADERS = ROOT / "build/onnxruntime-cpp/include/onnxruntime/core/session"
WIDTH, HEADS, WORDS = 192, 3, 200
IDS = np.random.default_rng(0).permutation(WORDS)[None, :77]
FEEDS = {"input_ids": IDS, "attention_mask": np.ones_like(IDS), "token_type_ids": np.zeros_like(IDS)}


def encoder():
    """One layer, as BERT's export has it."""
    b = Builder()
    b.declared = [helper.make_tensor_value_info(name, onnx.TensorProto.INT64, ["batch", "tokens"]) for name in FEEDS]

    def drawn(*shape):
        return normal(*shape, seed=len(b.constants) + len(b.nodes))

    def linear(x, inputs=WIDTH, outputs=WIDTH):
        return b.Add(b.MatMul(x, drawn(inputs, outputs) / np.float32(inputs**0.5)), drawn(outputs) / 50)

    def norm(x):
        return b.LayerNormalization(x, 1 + drawn(WIDTH) / 10, drawn(WIDTH) / 50)

    def heads(x, order):
        return b.Transpose(b.Reshape(linear(x), [0, 0, HEADS, WIDTH // HEADS]), perm=order)

    x = norm(b.Add(b.Gather(drawn(WORDS, WIDTH), "input_ids"), b.Gather(drawn(2, WIDTH) / 10, "token_type_ids")))
    mask = b.Mul(b.Sub(1.0, b.Cast(b.Unsqueeze("attention_mask", [1, 2]), to=onnx.TensorProto.FLOAT)), -1e4)
    scores = b.Add(b.Div(b.MatMul(heads(x, [0, 2, 1, 3]), heads(x, [0, 2, 3, 1])), 4.0), mask)
    mixed = b.Transpose(b.MatMul(b.Softmax(scores), heads(x, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    x = norm(b.Add(linear(b.Reshape(mixed, [0, 0, WIDTH])), x))
    return b.model(norm(b.Add(linear(b.Relu(linear(x, outputs=2 * WIDTH)), inputs=2 * WIDTH), x)))


@pytest.fixture(scope="module")
def fast(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    onnx.save(encoder(), folder / "source.onnx")
    es.accelerate(folder / "source.onnx", folder / "fast.onnx", int8=True)
    nodes = set(operators(onnx.load(folder / "fast.onnx")))
    assert nodes >= {"EdgeLinear", "EdgeLayerNorm", "EdgeAttention"} and "MatMul" not in nodes
    return folder / "fast.onnx"


def compile_example(machine, folder):
    """The header is conda-forge's. The library is the one in PyPI's wheel, which lacks the link to its own name."""
    package = onnxruntime.__path__[0] if machine == HOST else machine.python.with_name("site") / "onnxruntime"
    (library,) = ROOT.joinpath(package).glob("capi/libonnxruntime.so.*")
    (folder / "libonnxruntime.so.1").symlink_to(library)
    compiler = ["cc"] if machine == HOST else ["aarch64-linux-gnu-gcc", "-Wl,--allow-shlib-undefined"]
    flags = ["-std=c11", "-O2", "-Wall", "-Wextra", "-Wshadow", "-Werror", f"-isystem{HEADERS}", f"-Wl,-rpath,{folder}"]
    subprocess.run([*compiler, *flags, ROOT / "examples/c/embed.c", library, "-o", folder / "embed"], check=True)
    return folder / "embed"


def library_of(machine):
    return machine.install / "lib/libedgesoftmax_onnxruntime.so"


def error(embedding, model):
    expected = run(model, FEEDS)[0][0].mean(axis=0)
    return np.linalg.norm(embedding - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    "machine", [HOST, A76, *(pytest.param(core, marks=pytest.mark.full) for core in (A53, N2))], ids=str
)
def test_the_example_gives_the_embedding_that_python_does_on_the_pc(machine, fast, tmp_path, monkeypatch):
    monkeypatch.setenv("QEMU_LD_PREFIX", str(machine.python.with_name("root")))
    arguments = library_of(machine), fast, *map(str, IDS[0])
    printed = machine.run_program(compile_example(machine, tmp_path), tmp_path, arguments=arguments).stdout
    embedding = np.array(printed.split(), float)
    # Another core's last bits can move a rounding to 8 bits.
    assert error(embedding, fast) < (1e-5 if machine == HOST else 0.01)
    assert error(embedding, encoder()) < 0.03


def test_the_example_says_what_is_wrong(fast, tmp_path):
    program, library = compile_example(HOST, tmp_path), library_of(HOST)
    for arguments, message in [
        ([library, fast], "give 1 to 512 token ids"),
        ([library, fast, "7", "seven"], "no token id: seven"),
        ([library, fast, str(WORDS)], "out of data bounds"),
        (["./absent.so", fast, "7"], "absent.so"),
        ([library, "absent.onnx", "7"], "absent.onnx"),
    ]:
        done = subprocess.run([program, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (1, "") and message in done.stderr
