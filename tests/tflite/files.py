"""Models that the builder alone does not write: with several subgraphs, signatures, composites or custom operators."""

import flatbuffers
import numpy as np
from flatbuffers import flexbuffers

import edgesoftmax as es
from edgesoftmax.tflite import builder
from edgesoftmax.tflite.builder import _indices, _Table

IF, RNN = builder.Operator(118, 92), builder.Operator(24, 7)
CUSTOM, COMPOSITE = builder.Operator(32), builder.Operator(206)


def subgraphs(count):
    """Graphs that share their operator codes and buffers, for `serialize`."""
    graphs = [builder.ModelBuilder() for _ in range(count)]
    for graph in graphs:
        graph._operators, graph._buffers = graphs[0]._operators, graphs[0]._buffers
    return graphs


def serialize(graphs, outputs, signatures=(), custom_code=None):
    """`outputs` has a list for each graph. A signature is a key, a subgraph, and its inputs and outputs by name."""
    codes = [
        _Table(np.int8(min(code, 127)), custom_code if code == CUSTOM.code else None, version, code)
        for code, _, version in graphs[0]._operators
    ]
    parts = [_Table(g._tensors, _indices(g._inputs), _indices(ys), g._nodes) for g, ys in zip(graphs, outputs)]
    tables = [
        _Table(*([_Table(*pair) for pair in names.items()] for names in ends), key, None, subgraph)
        for key, subgraph, *ends in signatures
    ]
    writer = flatbuffers.Builder()
    model = _Table(3, codes, parts, None, graphs[0]._buffers, None, None, tables)
    writer.Finish(builder._write(writer, model), b"TFL3")
    return bytes(writer.Output())


def variable(graph, info):
    index = graph._tensor(info, None)
    graph._tensors[index].fields = (*graph._tensors[index].fields[:5], True)
    return index


def composite(graph, inputs, output, subgraph, name="test.softmax"):
    """Add a STABLEHLO_COMPOSITE that stands for `subgraph`."""
    result = graph.node(COMPOSITE, inputs, output)
    options = _Table(name, subgraph, bytes(flexbuffers.Dumps({})))
    graph._nodes[-1].fields += (*[None] * 6, np.uint8(21), options)
    return result


def detector(boxes, classes, detections):
    """A softmax over classes, then TFLite_Detection_PostProcess. As in a converted model, its outputs have no shape."""
    graph, unknown = builder.ModelBuilder(), es.TensorInfo((), "float32")
    scores = es.TensorInfo((1, boxes, classes + 1), "float32")
    inputs = [
        graph.input(es.TensorInfo((1, boxes, 4), "float32"), "offsets"),
        graph.softmax(graph.input(scores, "logits"), scores),
        graph.constant(np.float32([[2 * box, 0, 1, 1] for box in range(boxes)])),
    ]
    outputs = [graph.node(CUSTOM, inputs, unknown, name="boxes")]
    outputs += [graph._tensor(unknown, name) for name in ("classes", "scores", "count")]
    options = {"max_detections": detections, "max_classes_per_detection": 1, "num_classes": classes}
    options |= {"nms_score_threshold": 0.0, "nms_iou_threshold": 0.5}
    options |= {f"{axis}_scale": 1.0 for axis in "xywh"}
    opcode = graph._nodes[-1].fields[0]
    options = bytes(flexbuffers.Dumps(options))
    graph._nodes[-1] = _Table(opcode, _indices(inputs), _indices(outputs), None, None, options)
    return serialize([graph], [outputs], custom_code="TFLite_Detection_PostProcess")


def attention(name):
    """One composite, which stands for attention with one head: from queries, keys, values and a mask."""
    main, body = graphs = subgraphs(2)
    tokens, rows = es.TensorInfo((1, 4, 1, 8), "float32"), es.TensorInfo((1, 1, 4, 8), "float32")
    scores = es.TensorInfo((1, 1, 4, 4), "float32")
    infos = {"q": tokens, "k": tokens, "v": tokens, "mask": scores}
    result = composite(main, [main.input(info, key) for key, info in infos.items()], tokens, 1, name)

    def reshape(tensor, info):
        return body.node(builder.RESHAPE, [tensor, body.constant(np.int32(info.shape))], info)

    *inputs, mask = map(body.input, infos.values())
    q, k, v = (reshape(tensor, rows) for tensor in inputs)
    masked = body.node(builder.ADD, [body.node(builder.BATCH_MATMUL, [q, k], scores, [False, True]), mask], scores)
    mixed = body.node(builder.BATCH_MATMUL, [body.softmax(masked, scores, beta=8**-0.5), v], rows, [False, False])
    return serialize(graphs, [[result], [reshape(mixed, tokens)]])
