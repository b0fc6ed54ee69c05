"""Operators made from a function of single numbers: element-wise, reductions along axes, and row-wise."""
