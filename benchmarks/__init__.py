"""Times Ferrule beside ONNX Runtime and OpenVINO. Run it as `python -m benchmarks`."""

import os

# Both peers report usage from background threads unless told otherwise before they are imported.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
