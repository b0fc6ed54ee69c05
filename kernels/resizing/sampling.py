"""Where along an axis each output of a resize reads, and with what weights. The rules and their names are ONNX's."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kernels.movement import Array

CROP = "tf_crop_and_resize"
COORDINATES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    CROP,
)
ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
MODES = ("nearest", "linear", "cubic")


class Axis(NamedTuple):
    extent: int
    outputs: int
    scale: float | None = None
    """If it was given. Otherwise it is exactly outputs / extent."""
    crop: tuple[float, float] = (0.0, 1.0)


class Taps(NamedTuple):
    """A row for each output. One that lies outside a crop's tensor has the index -1 and no weight."""

    indices: Array
    weights: Array

    @property
    def outside(self) -> Array:
        return self.indices[:, 0] < 0


class Sampling(NamedTuple):
    mode: str
    coordinates: str
    rounding: str
    cubic_a: float
    exclude_outside: bool
    antialias: bool

    def taps(self, axis: Axis) -> Taps:
        positions = self._positions(axis)[:, None]
        if self.mode == "nearest":
            # A scale is a rounded fp32, so a position that is meant to be whole is only so in fp32.
            indices = ROUNDINGS[self.rounding](positions.astype(np.float32) if axis.scale else positions)
            weights = np.ones(indices.shape)
        else:
            widening = max(1 / (axis.scale or axis.outputs / axis.extent), 1) if self.antialias else 1
            reach = math.ceil(widening * (1 if self.mode == "linear" else 2))
            indices = np.floor(positions) + np.arange(1 - reach, reach + 1)
            weights = self._filter(np.abs(indices - positions) / widening)
            if self.exclude_outside:
                weights[(indices < 0) | (indices >= axis.extent)] = 0
            totals = weights.sum(1, keepdims=True)
            weights /= np.where(totals == 0, 1, totals)
        inside = (self.coordinates != CROP) | ((positions >= 0) & (positions <= axis.extent - 1))
        return Taps(np.where(inside, indices.clip(0, axis.extent - 1), -1).astype(np.int32), weights * inside)

    def _positions(self, axis: Axis) -> Array:
        """Of the outputs, in the input's indices."""
        extent, outputs, scale, (start, stop) = axis
        y = np.arange(outputs, dtype=float)

        def unscaled(lengths: Array) -> Array:
            return lengths / scale if scale else lengths * extent / outputs

        if self.coordinates in ("align_corners", "pytorch_half_pixel", CROP) and outputs == 1:
            return np.full(1, (start + stop) / 2 * (extent - 1) if self.coordinates == CROP else 0.0)
        if self.coordinates in ("align_corners", CROP):
            return start * (extent - 1) + y * (stop - start) * (extent - 1) / (outputs - 1)
        if self.coordinates == "asymmetric":
            return unscaled(y)
        if self.coordinates == "tf_half_pixel_for_nn":
            return unscaled(y + 0.5)
        centring = (extent - outputs / scale) / 2 if scale and self.coordinates == "half_pixel_symmetric" else 0
        return centring + unscaled(y + 0.5) - 0.5

    def _filter(self, distance: Array) -> Array:
        """A triangle, or Keys's cubic."""
        if self.mode == "linear":
            return np.maximum(1 - distance, 0)
        a = self.cubic_a
        near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
        far = a * (((distance - 5) * distance + 8) * distance - 4)
        return np.where(distance <= 1, near, np.where(distance < 2, far, 0))
