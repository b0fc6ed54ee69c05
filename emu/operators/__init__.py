"""Operators: kernels with named inputs, parameters and a reference, which the tools can run without knowing them."""
