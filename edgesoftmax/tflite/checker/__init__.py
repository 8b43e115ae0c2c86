"""Checks any TFLite delegate's SOFTMAX and LOG_SOFTMAX against exact maths.

Users reach it through `edgesoftmax check-delegate`, and through `testing.delegate_tests` in pytest.
"""
