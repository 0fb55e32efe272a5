"""`export`: a run as an ONNX file."""
