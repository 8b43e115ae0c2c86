"""Where a kernel's rule is not quite that of the steps which were fused into it, these make up the difference."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import HostArray
from ..core.dtypes import DType
from ..core.tensor_info import TensorInfo
from ..decoders import decoder_for

_UNDERFLOW = 750  # a term this far below the maximum is 0, even in float64


class Fill(NamedTuple):
    """A masked entry has the logit `value`, as after `masked_fill`. A mask alone would exclude it."""

    value: float
    where_set: bool
    """Whether the mask marks the entries to fill, and not those to keep."""

    def kept(self, mask: HostArray, rank: int) -> HostArray:
        flags = np.logical_not(mask) if self.where_set else mask.astype(bool, copy=False)
        return np.reshape(flags, (1,) * (rank - mask.ndim) + mask.shape)

    def only_excludes(self, core: Any, info: TensorInfo, x: HostArray, kept: HostArray, bias: Any) -> bool:
        """Whether every row keeps an entry, beside which the filled ones have no weight."""
        if not x.size or not kept.any(core.axes).all():
            return not x.size
        if self.value == -np.inf:
            return True
        if getattr(core, "log", False) or info.channel_axis is not None:
            return False
        extreme = decoder_for(info).decode(np.asarray(x.min() if core.beta > 0 else x.max())).item()
        return bool(core.beta * extreme + (0 if bias is None else float(bias.min())) > self.value + _UNDERFLOW)

    def logits(self, beta: float, info: TensorInfo, x: HostArray, kept: HostArray, bias: Any, dtype: DType) -> Any:
        """As the steps would have made them."""
        with np.errstate(all="ignore"):
            reals = (x if info.scale is None else decoder_for(info).decode(x)).astype(dtype, copy=False)
            z = reals if beta == 1 else np.where(np.isinf(reals), reals, reals * dtype.type(beta))
            return np.where(kept, z if bias is None else z + bias.astype(dtype, copy=False), dtype.type(self.value))


def tie_zeros(values: HostArray, indices: HostArray, axis: int) -> None:
    """Our top-k sorts logits. One that sorts probabilities takes the lowest indices once those have underflowed."""
    k = values.shape[axis]
    if not k or values.take(-1, axis).all():
        return
    values, indices = np.moveaxis(values, axis, -1), np.moveaxis(indices, axis, -1)
    positive = values != 0
    taken = np.zeros((*values.shape[:-1], k + 1), bool)
    np.put_along_axis(taken, np.where(positive, np.minimum(indices, k), k), True, -1)
    free = np.argsort(taken[..., :k], -1, "stable")
    turns = np.maximum(np.arange(k) - positive.sum(-1, keepdims=True), 0)
    np.copyto(indices, np.take_along_axis(free, turns, -1), where=~positive)
