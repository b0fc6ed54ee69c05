"""where's own white-box cases."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from emu.library import Case, Suite, new_case

_MODEL = {
    "inputs": [{"name": "condition", "param_type": "REQUIRED"}],
    "outputs": [{"name": "output", "shape": {"rule": "derived", "expr": "at most [condition.size, condition.rank]"}}],
}


def largest_output(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape), len(shape)]


def suite() -> Suite:
    shared = [case for algorithm in ("two_pass", "one_pass") for case in _branches(algorithm)]
    return Suite(_MODEL, [*_dtypes(), *shared, *_defaults()], list(_networks()))


def _case(shape: Sequence[int], dtype: str = "float32", index_dtype: str = "int64", **params: Any) -> Case:
    outputs = {"output": (largest_output(shape), index_dtype)}
    return new_case({"condition": (shape, dtype)}, outputs, params | {"index_dtype": index_dtype})


def _branches(algorithm: str) -> Iterator[Case]:
    def tiled(tile_bytes: int, **fields: Any) -> dict[str, Any]:
        return {"algorithm": algorithm, "tile_bytes": tile_bytes} | fields

    yield _case([3001], _group="rank", tiling=tiled(512, schedule="block"))
    yield _case([37, 53], index_dtype="int32", _group="rank", tiling=tiled(512, schedule="cyclic"))
    yield _case([5, 1, 67, 3], _group="rank", tiling=tiled(256, buffers=1), core_mask=0b1010)
    # 64 elements fill a tile, and eight tiles give each core the same number.
    for size in (511, 512, 513):
        yield _case([size], _group="tile_edge", tiling=tiled(256))
    yield _case([9, 31], _group="tile_edge", tiling=tiled(4 * 33))
    yield _case([2, 280_000], _group="row_over_l2", tiling={"algorithm": algorithm}, density=0.02)
    yield _case([5, 7], _group="few_tiles", tiling=tiled(64))
    # More tiles on a core than one DMA of counts holds.
    yield _case([40, 33], _group="many_tiles", tiling=tiled(8, schedule="cyclic"), core_mask=0b11)
    yield _case([60, 200], _group="tiles_without_hits", tiling=tiled(512), density=0.002)
    yield _case([20, 30, 40], _group="drain_overflows", tiling=tiled(32768), density=1, core_mask=0b11)
    yield _case([20, 30, 40], _group="drain_overflows", tiling=tiled(32768, buffers=1), density=0.9, core_mask=0b1)
    yield _case([], _group="scalar", tiling={"algorithm": algorithm}, density=1)
    yield _case([], _group="scalar", tiling={"algorithm": algorithm}, density=0)
    yield _case([30, 70], _group="private", tiling=tiled(1024), memory="private", core_mask=0b100)


def _dtypes() -> Iterator[Case]:
    for dtype in ("bool", "int8", "int16", "int32", "float16", "float32", "float64", "complex64", "complex128"):
        yield _case([11, 3, 45], dtype, _group="dtype", tiling={"algorithm": "one_pass", "tile_bytes": 1000})


def _defaults() -> Iterator[Case]:
    """The tiling is the operator's own choice."""
    # On one core, one_pass has more marks than L2 can keep.
    yield _case([5_000_000], "bool", "int32", _group="marks_spill", density=0.2, core_mask=0b1)
    yield _case([2, 3, 1, 2, 3, 1, 2, 5], _group="high_rank")
    yield _case([100, 50], _group="private", memory="private")
    yield _case([150, 140], _group="private", memory="private")


def _networks() -> Iterator[Case]:
    yield _case([256, 1000], use="ImageNet class labels, from one-hot rows", density=0.001)
    yield _case([32, 512], "int32", use="BERT masked-token positions", density=0.15)
    yield _case([8, 50_257], "float16", use="GPT-2 vocabulary after top-k filtering", density=0.001)
    yield _case([1, 512, 1024], "bool", use="Cityscapes segmentation mask of one class", density=0.1)
    yield _case([64, 96, 96], "int16", "int32", use="CT organ segmentation volume", density=0.03)
    yield _case([8732, 81], "bool", use="SSD300 detection scores over a threshold", density=0.002)
    yield _case([100, 28, 28], use="Mask R-CNN instance masks", density=0.45)
