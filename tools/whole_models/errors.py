"""How far an output is from the float model's."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import log_softmax


def relative_error(output: Any, truth: Any) -> float:
    return float(np.linalg.norm(output.astype(np.float64) - truth) / np.linalg.norm(truth.astype(np.float64)))


def mean_divergence(logits: Any, true_logits: Any) -> float:
    """KL(truth ‖ ours) in nats, averaged over the positions."""
    ours, truth = (log_softmax(values.astype(np.float64), axis=-1) for values in (logits, true_logits))
    return float((np.exp(truth) * (truth - ours)).sum(axis=-1).mean())
