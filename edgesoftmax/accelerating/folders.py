"""Accelerating an export's folder: each of its models is rewritten, and its other files are copied."""

from __future__ import annotations

import filecmp
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from ..core.errors import ArgumentError, BackendError
from ..core.tensor_info import TensorInfo
from ..models.report import Report, join_reports
from ..onnx.model import inputs_of
from ..onnx.model_file import ModelFile
from ..onnx.session import DOMAIN
from ..support.files import naming_errors, replacing_folder
from ..support.progress import progress
from .onnx_file import accelerate_file
from .samples import share_out
from .settings import Settings


def accelerate_folder(source: Path, target: Path, settings: Settings) -> Report:
    models = models_in(source)
    weights = {path for name in models for path in ModelFile.open(source / name).data_files()}
    others = [name for name in _files_in(source) if name not in models and (source / name).resolve() not in weights]
    _check_target(source, target, models, others)
    shares = share_out(settings.samples, inputs_in(source)) if settings.samples else {name: {} for name in models}
    reports = {}
    with naming_errors(target), replacing_folder(target) as draft:
        for name in *models, *others:
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
        for name in progress(others, "copying", "files"):
            shutil.copyfile(source / name, draft / name)
        for name in progress(models, "accelerating", "models"):
            try:
                reports[name] = accelerate_file(source / name, draft / name, settings._replace(samples=shares[name]))
            except (ArgumentError, BackendError) as error:
                raise type(error)(f"{name}: {error}") from error
    return join_reports(reports)


def models_in(folder: Path) -> list[str]:
    models = [name for name in _files_in(folder) if name.lower().endswith(".onnx")]
    if not models:
        raise ArgumentError(f"{folder} holds no .onnx file; make one with: optimum-cli export onnx")
    return models


def inputs_in(folder: Path) -> dict[str, Mapping[str, TensorInfo]]:
    """Those of each model."""
    return {name: inputs_of(folder / name) for name in models_in(folder)}


def _files_in(folder: Path, above: Collection[Path] = ()) -> Iterator[str]:
    """At any depth, and through links, but not in hidden folders such as .git."""
    if folder.resolve() in above:
        raise ArgumentError(f"{folder} is a link to a folder that holds it; remove that link")
    for path in sorted(folder.iterdir()):
        if path.is_file():
            yield path.name
        elif not path.is_dir():
            raise ArgumentError(f"{path} is a broken link, a pipe or a device; remove it, or download the model again")
        elif not path.name.startswith("."):
            yield from (f"{path.name}/{name}" for name in _files_in(path, [*above, folder.resolve()]))


def _check_target(source: Path, target: Path, models: Collection[str], others: Collection[str]) -> None:
    real = target.resolve()
    if real.is_relative_to(source.resolve()):
        raise ArgumentError(f"{target} is in the source, which is never changed; give a target beside that folder")
    if any((source / name).resolve().is_relative_to(real) for name in (*models, *others)):
        raise ArgumentError(f"{target} holds files of the source, which is never changed; give another target")
    if target.exists() and not target.is_dir():
        raise ArgumentError(f"{target} is not a folder; the source is one, so give a folder's name as the target")
    if target.is_dir() and any(target.iterdir()) and not _is_earlier_result(source, target, models, others):
        raise ArgumentError(f"{target} has other content; give the target another name, or delete that folder first")


def _is_earlier_result(source: Path, target: Path, models: Collection[str], others: Collection[str]) -> bool:
    """Whether it holds only models that we wrote and copies of the source's files, so that nothing would be lost."""
    held = {
        Path(folder, name).relative_to(target).as_posix()
        for folder, inner, files in os.walk(target)
        for name in [*files, *(each for each in inner if Path(folder, each).is_symlink())]
    }
    copies = held.difference(models, (f"{name}.data" for name in models))
    if not all(name in others and filecmp.cmp(source / name, target / name, shallow=False) for name in copies):
        return False
    try:
        files = [ModelFile.open(target / name) for name in held.intersection(models)]
    except ArgumentError:
        return False
    return any(file.opset_of(DOMAIN) for file in files)
