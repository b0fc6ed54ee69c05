"""What conv2d's two algorithms share: the operands by group, and the phase that each proposes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from kernels.geometry import Window
from kernels.products.epilogue import Array, Epilogue


class Convolution(NamedTuple):
    """Its axes are n for images, g for groups, o and c for a group's filters and channels, y and x for the output's
    rows and columns, and r and s for the taps'.
    """

    image: Array
    """(n, g, c, height, width)"""
    weights: Array
    """(g, o, c, r, s)"""
    out: Array
    """(n, g, o, y, x)"""
    vertical: Window
    horizontal: Window
    pad_value: Any
    epilogue: Epilogue
    """Its operands have the output's five axes, and either a whole plane or one element of it."""

    def input_entries(self, whole_rows: bool) -> str:
        """In a specification: an absent operand that sets the axes' order, the image, and the epilogue's operands.

        Whole rows of the image, the axis w, join into one DMA, even if their last element is not read.
        """
        column = "w" if whole_rows else self.horizontal.spec("x", "s")
        added = ("(n g) (o 0 0)" if each.shape[3:] == (1, 1) else "(n g) o (y x)" for each in self.epilogue.operands)
        return ", ".join(["(y x r s)", f"(n g) c {self.vertical.spec('y', 'r')} {column}", *added])

    @property
    def is_pointwise(self) -> bool:
        windows = self.vertical, self.horizontal
        return all(each.taps == each.stride == 1 and each.before == each.after == 0 for each in windows)

    @property
    def inputs(self) -> tuple[Array | None, ...]:
        return None, self.image, *self.epilogue.operands

    @property
    def whole_rows(self) -> dict[str, tuple[int]]:
        """The choices of size that leave rows uncut."""
        return {"x": (self.horizontal.outputs,), "w": (max(self.horizontal.extent, 1),)}


class Proposal(NamedTuple):
    """The phase that an algorithm would run."""

    cycles: float
    """By the estimator."""
    kernel: Any
    spec: str
    operands: tuple[Array | np.dtype[Any] | None, ...]
    sizes: dict[str, int]
    windows: tuple[Window, Window]
