"""Operators on quantised tensors, whose real values are `(integer - zero point) * scale`."""
