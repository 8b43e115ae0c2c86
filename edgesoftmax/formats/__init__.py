"""Files and expressions: tensors, labels, ONNX and Vespa."""
