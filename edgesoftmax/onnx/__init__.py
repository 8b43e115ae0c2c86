"""ONNX: one reader and one shape engine, and on them the import of heads and the rewriting of whole models."""
