"""Version 1 of our ONNX domain, for the layers that ONNX has no operator for. Saved files depend on it.

    SoftmaxGrad, LogSoftmaxGrad                  (x, dy, axes, beta)
    ScatterSoftmax                               (src, index, beta, epsilon)   dim, dim_size
    ScatterLogSoftmax                            (src, index, beta)            dim, dim_size
    ScatterSoftmaxGrad, ScatterLogSoftmaxGrad    (src, dy, index, beta)        dim, dim_size
    EdgeAttention, Int8Attention                 (q, k, v, mask, bias, beta, causal)
    MaskedSoftmax, MaskedLogSoftmax              (x, mask, bias, beta, axes)
    Logsumexp                                    (x, mask, bias, beta, axes)                              keepdims
    CrossEntropy                                 (x, mask, bias, beta, axes, targets, ignore_index)       axis
    EdgeTopK, LogTopK                            (x, mask, bias, beta, axes, k, an_index, a_value)        axis
    QuantizedTopK, QuantizedLogTopK              (x, mask, bias, beta, axes, k, an_index, zero_point, scale)   axis
    EdgeLayerNorm                                (x, weight, bias, epsilon)
    EdgeRmsNorm                                  (x, weight, epsilon)
    PackedLinear, PackedLinearRelu and so on     (x, packed, bias, residual, layout, scales, signs)       checksum

`axes` is an int64 constant, and `beta` and `epsilon` are double constants. `dim` and the optional `dim_size` are
attributes. `causal` is an int64 constant. A bias or a residual that is the int64 constant 0 is none, and so is a weight
that is the int64 constant 1. `an_index` and `a_value` are constants of the results' types.

`packed` is `Weights.packed` as uint8, and `checksum` is its CRC-32. The last three inputs serve only the definition.
They repeat what is awkward to read from bytes: the panels' shape, the outputs' scales and the inputs' signs.

All but the scatter operators have a definition in `definitions.py`. A new operator leaves the version as it is, since
it changes no saved file's meaning. A new option needs a new operator, as an older release would overlook an attribute.

Earlier files have `Attention` and `TopK` in place of `EdgeAttention` and `EdgeTopK`. Quantizers overlook a node's
domain, and take those for the standard operators.
"""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import Any

from ...core.errors import ArgumentError, UnreadableModelError
from ...core.quantization import as_quantization
from ...core.tensor_info import TensorInfo
from ...descriptors.linear import ACTIVATIONS
from ...descriptors.top_k import TopKDescriptor
from ...graph.network import add_planned
from ...graph.structure import Tensor
from ...ops.weights import Weights
from .operators import floats
from .registry import Conversion, converts

DOMAIN, VERSION = "edgesoftmax", 1


def operator_for(kind: str) -> str:
    name = kind.title().replace("_", "")
    return f"Edge{name}" if name in ("Attention", "TopK", "LayerNorm", "RmsNorm") else name


def linear_operator(activation: str | None) -> str:
    return operator_for(f"packed_linear_{activation or ''}")


LINEAR = {linear_operator(activation): activation for activation in (None, *ACTIVATIONS)}
TOP_K = ("EdgeTopK", "LogTopK", "QuantizedTopK", "QuantizedLogTopK")


@converts("SoftmaxGrad", "LogSoftmaxGrad", domain=DOMAIN)
def _gradient(node: Conversion) -> Tensor:
    method = node.network.log_softmax_grad if _is_log(node) else node.network.softmax_grad
    return method(node.operand(1), floats(node), node.integers(2), beta=node.real(3), name=node.name)


@converts("ScatterSoftmax", domain=DOMAIN)
def _scatter(node: Conversion) -> Tensor:
    return node.network.scatter_softmax(floats(node), epsilon=node.real(3), **_groups(node, 1))


@converts("ScatterLogSoftmax", domain=DOMAIN)
def _scatter_log(node: Conversion) -> Tensor:
    return node.network.scatter_log_softmax(floats(node), **_groups(node, 1))


@converts("ScatterSoftmaxGrad", "ScatterLogSoftmaxGrad", domain=DOMAIN)
def _scatter_gradient(node: Conversion) -> Tensor:
    method = node.network.scatter_log_softmax_grad if _is_log(node) else node.network.scatter_softmax_grad
    return method(node.operand(1), floats(node), **_groups(node, 2))


@converts("EdgeAttention", "Int8Attention", "Attention", domain=DOMAIN)
def _attention(node: Conversion) -> Tensor:
    qkv, causal = (floats(node, position) for position in range(3)), node.integers(6) != [0]
    int8 = node.operator == "Int8Attention"
    return node.network.attention(
        *qkv, **_excluding(node, 3), beta=node.real(5), causal=causal, int8=int8, name=node.name
    )


@converts(*LINEAR, domain=DOMAIN)
def _linear(node: Conversion) -> Tensor:
    w, bias, residual = _weights(node), _optional(node, 2, 0), _optional(node, 3, 0)
    return node.network.linear(
        floats(node), w, bias, activation=LINEAR[node.operator], residual=residual, name=node.name
    )


@converts("EdgeLayerNorm", domain=DOMAIN)
def _layer_norm(node: Conversion) -> Tensor:
    weight, bias = _optional(node, 1, 1), _optional(node, 2, 0)
    return node.network.layer_norm(floats(node), weight, bias, epsilon=node.real(3), name=node.name)


@converts("EdgeRmsNorm", domain=DOMAIN)
def _rms_norm(node: Conversion) -> Tensor:
    return node.network.rms_norm(floats(node), _optional(node, 1, 1), epsilon=node.real(2), name=node.name)


@converts("MaskedSoftmax", "MaskedLogSoftmax", domain=DOMAIN)
def _masked_softmax(node: Conversion) -> Tensor:
    method = node.network.log_softmax if _is_log(node) else node.network.softmax
    return method(floats(node), node.integers(4), **_on_logits(node))


@converts("Logsumexp", domain=DOMAIN)
def _logsumexp(node: Conversion) -> Tensor:
    return node.network.logsumexp(
        floats(node), node.integers(4), keepdims=bool(node.attribute("keepdims")), **_on_logits(node)
    )


@converts("CrossEntropy", domain=DOMAIN)
def _cross_entropy(node: Conversion) -> Tensor:
    targets, axis = node.operand(5), node.attribute("axis")
    return node.network.cross_entropy(floats(node), targets, axis, ignore_index=node.integer(6), **_on_logits(node))


@converts(*TOP_K, "TopK", domain=DOMAIN)
def _top_k(node: Conversion) -> list[Tensor]:
    """The values' quantization is the file's, since its default depends on a type that the decoding has hidden."""
    dtype = node.constant(7).dtype
    steps = as_quantization((), dtype, node.real(8), node.real(7), None) if "Quantized" in node.operator else None
    arguments = node.attribute("axis"), node.integer(5), node.real(3), _is_log(node), None, node.constant(6).dtype

    def describe(infos: Sequence[TensorInfo]) -> TopKDescriptor:
        return TopKDescriptor.of(infos, *arguments, ((dtype, steps), None))

    return list(add_planned(node.network, describe, node.name, floats(node), **_excluding(node, 1)))


def _on_logits(node: Conversion) -> dict[str, Any]:
    return {**_excluding(node, 1), "beta": node.real(3), "name": node.name}


def _excluding(node: Conversion, position: int) -> dict[str, Any]:
    return {"mask": _optional(node, position, True), "bias": _optional(node, position + 1, 0)}


def _optional(node: Conversion, position: int, neutral: int) -> Any:
    """None for the scalar `neutral`, a boolean or an integer, which stands for an operand that was left out."""
    value, kind = node.operand(position), "b" if isinstance(neutral, bool) else "i"
    is_neutral = not isinstance(value, Tensor) and value.shape == () and value.dtype.kind == kind and value == neutral
    return None if is_neutral else value


def _weights(node: Conversion) -> Weights:
    """Any fault makes the file unreadable, so that `load` does not go on to run the definition on the same bytes."""
    try:
        packed, source, checksum = node.constant(1), node.node.inputs[1], node.attribute("checksum")
        if source not in node.weights:
            weights = Weights.from_packed(packed if source and source.is_initializer() else node.charged(packed))
            if zlib.crc32(weights.packed) != checksum:
                raise ArgumentError("they do not match their checksum, so the file is damaged; copy or save it again")
            node.weights[source] = weights
    except ArgumentError as error:
        raise UnreadableModelError(f"its weights cannot be read: {error}") from error
    return node.weights[source]


def _is_log(node: Conversion) -> bool:
    return "Log" in node.operator


def _groups(node: Conversion, index: int) -> dict[str, Any]:
    return {
        "index": node.operand(index),
        "dim": node.attribute("dim"),
        "dim_size": node.attribute("dim_size", default=None),
        "beta": node.real(index + 1),
        "name": node.name,
    }
