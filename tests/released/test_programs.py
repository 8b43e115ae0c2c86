"""The programs of the newest release's manual, unchanged. Those in C are compiled against today's header."""

import re
import shutil
import subprocess
from pathlib import Path

import _edgesoftmax
import pytest

from tests.docs import test_manual
from tests.support.shared import ROOT

from . import FOLDER, NEWEST

MANUAL = NEWEST / "manual"
PAGES = {page.name: test_manual.read(page) for page in sorted(MANUAL.glob("*.md"))}

# What a page's prose promises of its programs. It runs after them, in their namespace.
SEQUELS = {
    "extending.md": """
import pytest

x = np.asfortranarray(np.random.default_rng(0).normal(size=(2, 3, 4)), np.float32)
plan = es.plan(es.softmax, x, (0, 2), beta=0.5, backend="plain")
assert (plan.backend, plan.kernel) == ("plain", "softmax_plain")
assert np.allclose(plan.bind(x)(), es.softmax(x, (0, 2), beta=0.5))

for dtype in ("float64", "float16", "int8", "uint8", "int16"):
    typed = x.astype(dtype) if "float" in dtype else es.quantize(x, dtype)
    assert np.allclose(es.softmax(typed, dtype="float32", backend="plain"), es.softmax(typed, dtype="float32"))

net = es.Network()
net.output("y", net.softmax(net.input("x", es.TensorInfo((None, 3, 4), "float32"))))
model = es.load(net, ["plain"])
assert np.allclose(model.run(x)["y"], es.softmax(x)) and "softmax_plain" in model.explain()

with pytest.raises(es.BackendError, match="takes no mask"):
    es.softmax(x, mask=x > 0, backend="plain")
for declined in (
    lambda: es.softmax(x, bias=x, backend="plain"),
    lambda: es.plan(es.softmax, x, backend="plain")(x, bias=x),
    lambda: es.softmax(q, mode="tflite", backend="plain"),
    lambda: es.log_softmax(x, backend="plain"),
    lambda: es.top_k(x, 2, dtype="float16", backend="plain"),
    lambda: es.scatter_softmax(x, [0, 0, 1, 1], backend="plain"),
    lambda: es.attention(x, x, x, backend="plain"),
):
    pytest.raises(es.BackendError, declined)
""",
    "onnx-runtime.md": """
assert report.fused and report.replaced and not report.left
assert all(isinstance(entry.node, str) and isinstance(entry.detail, str) for entry in report.fused)
""",
    "tflite.md": "assert counters().taken > 0\n",
}


@pytest.mark.parametrize("name", [name for name, text in PAGES.items() if "```python" in text])
def test_python_blocks_run(name, tmp_path):
    text = PAGES[name]
    if name == "onnx-runtime.md":  # any model will do for it
        text = text.replace("<!-- needs: your own files -->", "")
        shutil.copyfile(NEWEST / "original.onnx", tmp_path / "model.onnx")
    page = tmp_path / "page" / name
    page.parent.mkdir()
    page.write_text(f"{text}\n```python\n{SEQUELS.get(name, '')}```\n", encoding="utf-8")
    test_manual.test_python_blocks_run(page, tmp_path)


def output_of(source, folder):
    library, program = _edgesoftmax.library_path("edgesoftmax"), folder / "program"
    flags = ["-std=c11", "-Wall", "-Werror", f"-I{ROOT / 'native/include'}", f"-I{folder}"]
    link = [library, f"-Wl,-rpath,{Path(library).parent}", "-lm"]
    subprocess.run(["cc", *flags, source, *link, "-o", program], check=True)
    done = subprocess.run([program], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    return done.stdout


def test_c_blocks_run(tmp_path):
    program = FOLDER / "program.c"
    for name, text in PAGES.items():
        for number, block in enumerate(re.findall(r"^```c\n(.*?)^```", text, re.MULTILINE | re.DOTALL), 1):
            fragment = tmp_path / f"{Path(name).stem}-{number}.inc"
            assert f'#include "{fragment.name}"' in program.read_text()
            fragment.write_text(block, encoding="utf-8")
    assert output_of(program, tmp_path) == ""


def test_the_whole_c_program_runs(tmp_path):
    assert output_of(MANUAL / "keyword.c", tmp_path) == "on 217/256\nunknown 35/256\n"
