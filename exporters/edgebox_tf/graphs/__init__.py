"""The maths, written once: pure, differentiable functions on tensors."""
