"""Transcribe a sentence from a speech model's int8 logits, with a confidence for each word.

speech_logits.npy holds the CTC logits that Meta AI's facebook/wav2vec2-base-960h (Apache-2.0) gave
for a synthesised, noisy recording of SPOKEN. speech_labels.txt is that model's alphabet.
"""

import itertools
import math
import timeit
from pathlib import Path

import numpy as np

import edgesoftmax as es

SPOKEN = (
    "Turn on the kitchen light, set the thermostat to twenty one degrees, "
    "and remind me to water the basil tomorrow morning."
)
BLANK, END_OF_WORD = 0, "|"
DOUBTFUL = 0.5


def load_speech():
    """The logits, quantized as an int8 model would give them, and their labels."""
    folder = Path(__file__).parent
    labels = (folder / "speech_labels.txt").read_text(encoding="utf-8").splitlines()
    return es.quantize(np.load(folder / "speech_logits.npy"), "int8"), labels


def decode(log_probabilities, labels):
    """Greedy CTC: each word, with the product of its letters' probabilities."""
    frames = zip(log_probabilities.argmax(axis=-1), log_probabilities.max(axis=-1))
    letters = [
        (labels[index], max(score for _, score in run))  # a letter may last several frames
        for index, run in itertools.groupby(frames, key=lambda frame: frame[0])
        if index != BLANK
    ]
    for is_gap, word in itertools.groupby(letters, key=lambda letter: letter[0] == END_OF_WORD):
        if not is_gap:
            spelling, scores = zip(*word)
            yield "".join(spelling).lower(), math.exp(sum(scores))


def numpy_log_softmax(logits):
    z = logits.data * np.float32(logits.scale)
    z -= z.max(axis=-1, keepdims=True)
    return z - np.log(np.exp(z).sum(axis=-1, keepdims=True))


def microseconds(call):
    return min(timeit.repeat(call, number=20, repeat=25)) / 20 * 1e6


def main():
    logits, labels = load_speech()
    # Float results, since int8's steps of 1/16 cannot tell a letter at 97% from one at 100%.
    plan = es.plan(es.log_softmax, logits, dtype="float32")
    log_probabilities = plan(logits)

    words = list(decode(log_probabilities, labels))
    print(f"Spoken: {SPOKEN}\nHeard:  {' '.join(word for word, _ in words)}\n")
    for word, confidence in words:
        bar = "#" * round(20 * confidence)
        print(f"  {word:<12} {confidence:5.3f}  {bar:<20}{'  <- doubtful' if confidence < DOUBTFUL else ''}".rstrip())

    exact = es.log_softmax(logits, dtype="float64", backend="reference")
    ours, numpy = microseconds(plan.bind(logits)), microseconds(lambda: numpy_log_softmax(logits))
    print(f"\nKernel:      {plan.kernel}, on {logits.shape[0]} frames of {logits.shape[1]} int8 logits")
    print(f"Worst error: {np.abs(log_probabilities - exact).max():.1e} against the float64 reference backend")
    print(f"Time:        {ours:.1f} us; plain NumPy takes {numpy:.1f} us ({numpy / ours:.1f}x)")


if __name__ == "__main__":
    main()
