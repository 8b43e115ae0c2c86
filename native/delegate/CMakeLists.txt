# The TFLite delegate.
