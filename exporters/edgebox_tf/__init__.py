"""edgebox's detection maths on TensorFlow tensors, and checked export to ONNX."""
