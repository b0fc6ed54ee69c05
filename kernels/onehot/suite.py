"""one_hot's own white-box cases."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from emu.library import Case, Suite, new_case

_MODEL = {
    "inputs": [{"name": "indices", "param_type": "REQUIRED"}],
    "outputs": [{"name": "output", "shape": {"rule": "derived", "expr": "indices.shape, with depth put in at axis"}}],
}


def output_shape(shape: Sequence[int], depth: int, axis: int) -> list[int]:
    axis %= len(shape) + 1
    return [*shape[:axis], depth, *shape[axis:]]


def suite() -> Suite:
    shared = [case for algorithm in ("compare", "scatter", "patch") for case in _branches(algorithm)]
    # The default seed must pick a template that both chips hold, and that is no scalar. A test checks that it does.
    return Suite(_MODEL, [*_dtypes(), *shared, *_defaults()], list(_networks()))


def _case(
    shape: Sequence[int], depth: int, axis: int = -1, dtype: str = "float32", indices: str = "int32", **params: Any
) -> Case:
    stated = {"depth": depth, "axis": axis, "support_neg_index": 1, "on": 1, "off": 0} | params
    return new_case({"indices": (shape, indices)}, {"output": (output_shape(shape, depth, axis), dtype)}, stated)


def _branches(algorithm: str) -> Iterator[Case]:
    def tiled(tile_bytes: int, **fields: Any) -> dict[str, Any]:
        return {"algorithm": algorithm, "tile_bytes": tile_bytes} | fields

    yield _case([701], 13, _group="last_axis", tiling=tiled(1024), on=2.5, off=-1)
    yield _case([23, 41], 6, 0, _group="first_axis", tiling=tiled(1024, schedule="cyclic"), support_neg_index=0)
    yield _case([19, 5, 7], 5, -3, _group="middle_axis", tiling=tiled(2048, buffers=1))
    yield _case([3, 1500], 9, 1, _group="middle_axis", tiling=tiled(8192), core_mask=0b1010)
    # 64 rows fill a tile, and eight tiles give each core the same number.
    for rows in (511, 512, 513):
        yield _case([rows], 8, _group="tile_edge", tiling=tiled(2048))
    yield _case([21], 100, _group="tile_in_a_row", tiling=tiled(100, schedule="cyclic"))
    yield _case([7], 3, _group="tile_in_a_row", tiling=tiled(4, buffers=1), core_mask=0b1)
    yield _case([4], 280_000, _group="row_over_l2", tiling={"algorithm": algorithm})
    yield _case([280_000], 2, 0, _group="row_over_l2", tiling={"algorithm": algorithm})
    yield _case([3], 16, _group="few_tiles", tiling=tiled(64))
    yield _case([], 5, 0, _group="scalar", tiling={"algorithm": algorithm})
    yield _case([12, 30], 11, 1, _group="private", tiling=tiled(4096), memory="private", core_mask=0b100)


def _dtypes() -> Iterator[Case]:
    for dtype, on, off, algorithm in (
        ("int8", -128, 127, "scatter"),
        ("int16", 32767, -2, "compare"),
        ("int32", -(2**31), 7, "patch"),
        ("float16", 65504, -0.0, "scatter"),
        ("float32", "nan", "-inf", "compare"),
        ("float64", 5e-324, 0.1, "compare"),
        ("complex64", [1, -2], [0.5, 3], "scatter"),
        ("complex128", [0, 1e300], [-0.0, -1], "scatter"),
    ):
        tiling = {"algorithm": algorithm, "tile_bytes": 1024}
        yield _case([9, 35], 7, 1, dtype, _group="dtype", on=on, off=off, tiling=tiling)
    for indices in ("int8", "int64"):
        yield _case([200], 10, indices=indices, _group="index_dtype")


def _defaults() -> Iterator[Case]:
    """The tiling is the operator's own choice."""
    for depth in (0, 1, 2, 300):
        yield _case([1000], depth, _group="depth")
    yield _case([2, 3, 1, 2, 3, 1, 2], 4, 3, _group="high_rank")
    yield _case([500], 20, _group="private", memory="private")


def _networks() -> Iterator[Case]:
    plain: dict[str, Any] = {"support_neg_index": 0}
    yield _case([128], 10, use="CIFAR-10 class labels", **plain)
    yield _case([256], 1000, use="ImageNet class labels, smoothed", on=0.9001, off=0.0001, **plain)
    yield _case([2, 64], 30_522, dtype="float16", use="BERT token vocabulary", **plain)
    yield _case([1, 64], 50_257, use="GPT-2 token vocabulary", **plain)
    yield _case([1, 256, 512], 19, 1, use="Cityscapes segmentation mask, channels first", **plain)
    yield _case([1, 257, 257], 21, dtype="int16", use="Pascal VOC segmentation mask, channels last", **plain)
    yield _case([2, 8732], 81, use="SSD300 anchor classes on COCO", **plain)
    yield _case([4096, 2], 8, dtype="int32", use="top-2 routing over eight experts", **plain)
