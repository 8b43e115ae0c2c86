"""The head of a segmentation network whose NPU stops at int8 logits, in either layout and with no transpose.

The logits are synthetic: a noisy disc of one class on the background.
"""

import numpy as np

import edgesoftmax as es

CLASSES, SIDE, PERSON = 21, 129, 15
SCALE, ZERO_POINT = 0.1, -20  # the NPU's compiler reports these for its output


def npu_output_nchw():
    y, x = np.ogrid[:SIDE, :SIDE]
    depth_in_disc = SIDE / 4 - np.hypot(y - SIDE / 2, x - SIDE / 2)
    logits = np.random.default_rng(0).normal(0, 0.5, (1, CLASSES, SIDE, SIDE))
    logits[0, PERSON] += 5 + 4 * np.tanh(depth_in_disc / 3)
    logits[0, 0] += 5 - 4 * np.tanh(depth_in_disc / 3)
    return es.quantize(logits, "int8", SCALE, ZERO_POINT).data


def run_head(layout, frame):
    axis = layout.index("C")
    npu_buffer = np.empty(frame.shape, np.int8)
    logits = es.QTensor(npu_buffer, SCALE, ZERO_POINT)

    # Once: bind to the buffer that the NPU writes. k=1 is each pixel's class and confidence in one pass.
    best_class = es.plan(es.top_k, logits, 1, axis).bind(logits)
    all_classes = es.plan(es.softmax, logits, axis, dtype="uint8").bind(logits)

    # For each frame: the NPU fills the buffer, and the bound calls read it.
    npu_buffer[...] = frame
    confidence, classes = best_class()
    matte = all_classes().data.take(PERSON, axis)  # 0 to 255, ready to be an alpha channel

    print(
        f"{layout}: person on {np.mean(classes == PERSON):.1%} of the pixels, "
        f"{np.mean(confidence < 0.6):.1%} uncertain, mean alpha {matte.mean():.1f}"
    )


if __name__ == "__main__":
    frame = npu_output_nchw()
    run_head("NCHW", frame)
    run_head("NHWC", frame.transpose(0, 2, 3, 1))
