"""A model says its forward formula on `Value`s. Gradients, fusion and ONNX are derived here."""
