"""The manual's Python runs, its links lead somewhere, and its generated page is current.

A page's blocks run in order in one namespace, in a folder that holds `examples/` and an int8
`model.tflite` of shape (1, 12). A comment on the line above a block can excuse it:
`<!-- needs: gpu -->` runs only where CUDA does, and `<!-- needs: your own files -->` is only compiled.
"""

import re
import shlex
import shutil
import subprocess
import sys
import textwrap

import pytest

import edgesoftmax as es
from edgesoftmax.cli import main
from edgesoftmax.tflite.builder import softmax_model
from tests.support.shared import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(?: *<!-- needs: ([^\n]*) -->\n+)? *```python\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def read(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", read(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [page for page in PAGES if "```python" in read(page)], ids=lambda page: page.name)
def test_python_blocks_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    logits, probabilities = es.TensorInfo((1, 12), "int8", 0.1, 0), es.TensorInfo((1, 12), "int8", 1 / 256, -128)
    (tmp_path / "model.tflite").write_bytes(softmax_model(logits, probabilities))
    runnable = {None: True, "gpu": "cuda" in es.available_backends(), "your own files": False}

    text, script = read(page), ""
    blocks = list(BLOCK.finditer(text))
    assert len(blocks) == text.count("```python")
    for block in blocks:
        code = textwrap.dedent(block[2])
        compile(code, page.name, "exec")
        if runnable[block[1]]:  # padded, so that a traceback gives the page's own line
            script += "\n" * (text.count("\n", 0, block.start(2)) - script.count("\n")) + code
    (tmp_path / page.name).write_text(script, encoding="utf-8")
    # In a process of its own, since a page may register a backend.
    done = subprocess.run([sys.executable, page.name], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", read(page), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


@pytest.mark.parametrize("page", [ROOT / "README.md", ROOT / "docs/command-line.md"], ids=lambda page: page.name)
def test_commands_on_the_example_files_run(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    commands = re.findall(r"^edgesoftmax (run examples/.*)", read(page), re.MULTILINE)
    assert {main(shlex.split(command, comments=True)) for command in commands} == {0}


def test_the_support_table_is_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "tools/support_table.py", tmp_path / "support.md"], check=True)
    assert read(ROOT / "docs/support.md") == read(tmp_path / "support.md"), "run: make support-table"
