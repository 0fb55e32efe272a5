"""The graph of a model's forward formula, and the gradients, fusion and ONNX derived from it."""
