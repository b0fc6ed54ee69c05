"""Runs an ONNX model as the stages of one job. Nothing outside this package imports onnx."""

from importlib.util import find_spec

from emu.errors import EmuError

if find_spec("onnx") is None:
    raise EmuError('Models need the onnx package. In a clone of ft-emu, run: pip install ".[onnx]"')
