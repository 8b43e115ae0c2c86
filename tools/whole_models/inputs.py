"""Real inputs: sentences of this project's manual, the same as synthesised speech, and a photograph."""

from __future__ import annotations

import json
import re
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import transformers
from huggingface_hub import hf_hub_download
from scipy import signal

from .catalog import Model

Inputs = dict[str, Any]

PASSAGES = 4  # the first is for measuring, and the others for calibrating
_BATCH_LENGTHS = (64, 9, 40, 23, 52, 14, 31, 46)
_SAMPLING_RATE = 16000
_VOICES, _VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def sentences(passage: int) -> list[str]:
    pages = sorted((Path(__file__).parents[2] / "docs").glob("*.md"))
    text = " ".join(" ".join(page.read_text() for page in pages).split())
    return re.findall(r"[A-Z][a-z ,]{30,}\.", text)[passage::PASSAGES]


def make_inputs(model: Model, export: Path) -> dict[str, Inputs]:
    """By the names of `model.inputs`."""
    if model.kind == "picture":
        return {"photograph": picture(export)}
    if model.kind == "speech":
        return {"speech": speech(export, spoken_passage(0))}
    session = onnxruntime.InferenceSession(export / model.file)
    if model.kind == "decoder":
        return _decoder_inputs(export, session)
    lengths = {"16_tokens": (16,), "128_tokens": (128,), "512_tokens": (512,), "padded_batch": _BATCH_LENGTHS}
    batches = {name: text(export, 0, lengths[name]) for name in model.inputs}
    return {name: {info.name: batch[info.name] for info in session.get_inputs()} for name, batch in batches.items()}


def text(export: Path, passage: int, lengths: tuple[int, ...]) -> Inputs:
    """A row of each length, padded to the longest."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(export)
    source = sentences(passage)
    rows = [
        tokenizer(" ".join(source[5 * number :]), truncation=True, max_length=length)
        for number, length in enumerate(lengths)
    ]
    return dict(tokenizer.pad(rows, padding=len(rows) > 1, return_tensors="np"))


def spoken_passage(passage: int) -> str:
    """Enough to fill Whisper's 30 seconds."""
    return " ".join(sentences(passage))[:600]


def _say(words: str) -> Any:
    """By a Piper voice without its noise, so that it repeats. espeak-ng's own voice is too unnatural for Whisper."""
    settings = json.loads(Path(hf_hub_download(_VOICES, f"{_VOICE}.json")).read_text())
    codes = settings["phoneme_id_map"]
    espeak = ["espeak-ng", "-q", "--ipa", "-v", settings["espeak"]["voice"], words]
    clauses = subprocess.run(espeak, check=True, capture_output=True, encoding="utf-8").stdout.splitlines()
    phonemes = [codes[phoneme] for phoneme in f"^{', '.join(clauses)}." if phoneme in codes]
    tokens = [*(code for phoneme in phonemes for code in (*phoneme, *codes["_"])), *codes["$"]]
    voice = onnxruntime.InferenceSession(hf_hub_download(_VOICES, _VOICE))
    (sound,) = voice.run(None, {"input": [tokens], "input_lengths": [len(tokens)], "scales": np.float32([0, 1, 0])})
    return signal.resample_poly(sound.ravel(), _SAMPLING_RATE, settings["audio"]["sample_rate"])


def speech(export: Path, words: str) -> Inputs:
    extractor = transformers.AutoFeatureExtractor.from_pretrained(export)
    features = extractor(_say(words), sampling_rate=_SAMPLING_RATE, return_tensors="np")
    return {name: values.astype(np.float32) for name, values in features.items()}


def picture(export: Path) -> Inputs:
    from matplotlib import cbook
    from PIL import Image

    processor = transformers.AutoImageProcessor.from_pretrained(export, use_fast=False)
    pixels = processor(Image.open(cbook.get_sample_data("grace_hopper.jpg")), return_tensors="np")["pixel_values"]
    return {"pixel_values": np.ascontiguousarray(pixels, np.float32)}


def decoder_step(session: Any, tokens: Any, cache: list[Any] | None = None) -> Inputs:
    """The inputs for new `tokens`. `cache` is what the step before gave after its logits."""
    parts = [info for info in session.get_inputs() if info.name.startswith("past_key_values")]
    cache = cache or [np.zeros((1, info.shape[1], 0, info.shape[3]), np.float32) for info in parts]
    old = cache[0].shape[2]
    return {
        "input_ids": np.array([tokens], np.int64),
        "attention_mask": np.ones((1, old + len(tokens)), np.int64),
        "position_ids": np.arange(old, old + len(tokens))[None],
        **{info.name: part for info, part in zip(parts, cache)},
    }


def _decoder_inputs(export: Path, session: Any) -> dict[str, Inputs]:
    tokens = text(export, 0, (513,))["input_ids"][0]
    _, *cache = session.run(None, decoder_step(session, tokens[:512]))
    inputs = {"prompt_of_128": decoder_step(session, tokens[:128])}
    for old in (128, 512):
        past = [part[:, :, :old] for part in cache]
        inputs[f"token_after_{old}"] = decoder_step(session, tokens[old : old + 1], past)
    return inputs
