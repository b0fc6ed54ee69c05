"""Runs an ONNX model as the stages of one job. Nothing outside this package imports onnx.

`loading` reads the file. `lowering` turns its nodes into layers: it folds constants by `host`, finds each other node's
operator in `handlers`, and lets the `passes` fuse them. `execution` takes a job through those layers, and `tuning`
searches each layer's tiling for a `plan`.
"""

from importlib.util import find_spec

from emu.errors import missing_extra

if find_spec("onnx") is None:
    raise missing_extra("Models need the onnx package", "onnx")
