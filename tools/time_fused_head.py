"""Time `Model.run` of a head that fuses to one workload, beside a call of the same plan."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import edgesoftmax as es
from edgesoftmax.bench.timing import Effort, best_times

SHAPE = (64, 1000)
EFFORT = Effort(rounds=200, seconds_per_batch=0.002)


def heads() -> Iterator[tuple[str, es.Network, es.Plan, Any]]:
    logits = np.random.default_rng(0).normal(0, 4, SHAPE).astype(np.float32)

    q, net = es.quantize(logits, "int8"), es.Network()
    x = net.input("logits", es.TensorInfo((None, SHAPE[1]), "int8", q.scale, q.zero_point))
    net.output("p", net.quantize(net.softmax(net.dequantize(x)), "int8", 1 / 256, -128))
    yield "int8 dequantize, softmax, quantize", net, es.plan(es.softmax, q), q

    net = es.Network()
    x = net.input("logits", es.TensorInfo((None, SHAPE[1]), "float32"))
    net.output("logp", net.log(net.softmax(net.scale(x, 0.5))))
    yield "float32 scale, softmax, log", net, es.plan(es.log_softmax, logits, beta=0.5), logits


def main() -> None:
    print(f"{'head':<36}{'plan(x)':>10}{'model.run':>12}{'ratio':>8}{'unfused':>12}")
    for title, net, plan, x in heads():
        calls = {
            "plan": partial(plan, x),
            "fused": partial(es.load(net).run, {"logits": x}),
            "unfused": partial(es.load(net, optimize=False).run, {"logits": x}),
        }
        direct, fused, unfused = (seconds * 1e6 for seconds in best_times(calls, EFFORT).values())
        print(f"{title:<36}{direct:>7.1f} us{fused:>9.1f} us{fused / direct:>8.3f}{unfused:>9.1f} us")


if __name__ == "__main__":
    main()
