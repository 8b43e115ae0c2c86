import os
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.shared import ROOT

from .layer_models import schema


@pytest.fixture(scope="session")
def faulty_delegate(tmp_path_factory):
    return _compiled("faulty_delegate.c", tmp_path_factory.mktemp("delegate") / "libfaulty.so")


@pytest.fixture(scope="session")
def faulty_layers(tmp_path_factory):
    return _compiled("faulty_layers.c", tmp_path_factory.mktemp("delegate") / "libfaulty_layers.so")


@pytest.fixture
def with_schema_in_an_empty_folder(tmp_path, monkeypatch):
    schema()
    monkeypatch.chdir(tmp_path)


def _compiled(name, library):
    source = Path(__file__).with_name(name)
    flags = ["-std=c11", "-O1", "-Wall", "-Werror", "-shared", "-fPIC", f"-I{ROOT / 'native/adapters/tflite'}"]
    subprocess.run([*shlex.split(os.environ.get("CC", "cc")), *flags, source, "-o", library, "-lm"], check=True)
    return library
