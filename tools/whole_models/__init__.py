"""Measures whole public models: `export` and `export_litert` make them; `measure`, `litert` and `tasks` judge them."""

import os

# Both engines would report their use to their makers.
os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1")
