"""CTC confidence for utterances of changing length: one plan and one buffer serve them all."""

import numpy as np
from speech_confidence import decode, load_speech

import edgesoftmax as es

MAX_FRAMES = 1000
PAUSES = [68, 203]  # frames of silence, where a voice detector would cut


def main():
    speech, labels = load_speech()
    any_length = es.TensorInfo((None, len(labels)), "int8", speech.scale, speech.zero_point)
    plan = es.plan(es.log_softmax, any_length, dtype="float32")
    buffer = np.empty((MAX_FRAMES, len(labels)), np.float32)

    for frames in np.split(speech.data, PAUSES):
        logits = es.QTensor(frames, speech.scale, speech.zero_point)
        words = list(decode(plan(logits, out=buffer[: len(frames)]), labels))
        weakest, confidence = min(words, key=lambda word: word[1])
        print(f"{len(frames):3} frames: {' '.join(word for word, _ in words)} (weakest: {weakest}, {confidence:.2f})")


if __name__ == "__main__":
    main()
