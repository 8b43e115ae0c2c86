"""Checks any TFLite delegate's SOFTMAX and LOG_SOFTMAX against exact maths, or each layer of a model.

Users reach it through `edgesoftmax check-delegate`, and through `testing.delegate_tests` in pytest.
"""
