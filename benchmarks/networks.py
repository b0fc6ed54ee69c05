"""The outside models and cases that the model benchmark and tests run. None is kept in the repository."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import emu
import kernels
from emu.graph.quantisation import QUANTISED_KINDS
from emu.graph.views import VIEWS

LIGHT = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
LIGHT_MODELS = ("resnet50", "squeezenet", "shufflenet", "inception_v1", "inception_v2", "densenet121", "vgg19")
LIGHT_MODELS += ("bvlc_alexnet", "zfnet512")


def light_model(name: str) -> tuple[onnx.ModelProto, dict[str, Any]]:
    """A graph of the onnx package with seeded weights in place of its constant ones, and an image.

    The softmax's input is an output too, since probabilities near 0 would match anything.
    """
    model, rng = onnx.load(LIGHT / f"light_{name}.onnx"), np.random.default_rng(0)
    graph, model.ir_version = model.graph, 7
    shapes = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    readers = {each: (node.op_type, index) for node in graph.node for index, each in enumerate(node.input)}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape, (reader, index) = tuple(shapes[node.input[0]]), readers[node.output[0]]
        values = rng.standard_normal(shape, np.float32)
        if len(shape) > 1:
            values *= math.sqrt(2 / math.prod(shape[1:]))
        elif reader == "Unsqueeze" or (reader == "BatchNormalization" and index in (1, 4)):
            values = rng.uniform(0.5, 1, shape).astype(np.float32)
        else:
            values *= 0.1
        graph.initializer.append(numpy_helper.from_array(values, node.output[0]))
        graph.node.remove(node)
    (image,) = [each for each in graph.input if each.name not in shapes]
    graph.ClearField("input")
    graph.input.append(image)
    if graph.node[-1].op_type == "Softmax":
        graph.output.append(onnx.helper.make_tensor_value_info(graph.node[-1].input[0], onnx.TensorProto.FLOAT, None))
    return model, {image.name: rng.standard_normal((1, 3, 224, 224), np.float32)}


def minilm() -> tuple[str, dict[str, Any]]:
    """Downloads it. The last 20 of its 128 tokens are padding."""
    from huggingface_hub import hf_hub_download

    tokens = np.random.default_rng(0).integers(1000, 30000, (1, 128))
    mask = (np.arange(128) < 108).astype(np.int64)[None]
    inputs = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(tokens)}
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), inputs


def session_of(model: Any) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # Without VNNI, its products of unsigned and signed bytes would saturate in 16 bits.
    options.add_session_config_entry("session.x64quantprecision", "1")
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def by_runtime(model: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    session = session_of(model)
    return dict(zip((each.name for each in session.get_outputs()), session.run(None, inputs), strict=True))


def error_of(outputs: dict[str, Any], expected: dict[str, Any]) -> float:
    """The largest difference of any output, as a share of that output's largest value."""
    return float(np.max([np.abs(outputs[name] - each).max() / np.abs(each).max() for name, each in expected.items()]))


def cut_at_bytes(model: onnx.ModelProto, inputs: dict[str, Any]) -> tuple[onnx.ModelProto, dict[str, Any]]:
    """A quantised model in which each layer reads ONNX Runtime's bytes as an input, and gives its own as an output.

    One step of difference in a layer then cannot grow in those after it.
    """
    cut = onnx.ModelProto.FromString(model.SerializeToString())
    graph, outputs = cut.graph, {each.name for each in cut.graph.output}
    kinds = ("QuantizeLinear", "QLinear", "QGemm", "DynamicQuantizeLinear")
    names = [n.output[0] for n in graph.node if n.op_type.startswith(kinds) and n.output[0] not in outputs]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    values = by_runtime(cut, inputs)
    for node in graph.node:
        node.input[:] = [f"{name}/given" if name in names else name for name in node.input]
    given = {f"{name}/given": values[name] for name in names}
    for name, array in given.items():
        dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        graph.input.append(onnx.helper.make_tensor_value_info(name, dtype, array.shape))
    return cut, inputs | given


def steps_apart(outputs: dict[str, Any], expected: dict[str, Any]) -> int:
    """The largest difference of any output of bytes."""
    pairs = ((outputs[name], each) for name, each in expected.items() if each.itemsize == 1)
    return max(int(np.abs(found.astype(int) - each).max()) for found, each in pairs)


def node_cases(chip: Any) -> Iterator[Any]:
    """ONNX's cases of one node, for the operators that are served, in the dtypes that the chip can hold."""
    from onnx.backend.test.loader import load_model_tests

    declared = (getattr(kernels, name).onnx or () for name in kernels.__all__)
    served = {*VIEWS, *(kind for each in declared for kind in ([each] if isinstance(each, str) else each))}
    held = {
        onnx.helper.np_dtype_to_tensor_dtype(emu.library.dtypes.parse(name)) for name in (*chip.dtypes, "bool", "int64")
    }
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    for case in cases:
        graph = (case.model or onnx.load(Path(case.model_dir) / "model.onnx")).graph
        dtypes = {each.type.tensor_type.elem_type for each in (*graph.input, *graph.output)}
        if len(graph.node) == 1 and graph.node[0].op_type in QUANTISED_KINDS:
            dtypes -= {onnx.TensorProto.UINT8, onnx.TensorProto.UINT16}
        if len(graph.node) == 1 and graph.node[0].op_type in served and dtypes <= held:
            yield case


def outcome_of(device: emu.Device, case: Any) -> tuple[str, str]:
    """`passed`, `refused` or `wrong`, and why."""
    model = case.model or onnx.load(Path(case.model_dir) / "model.onnx")
    for given, wanted in case.data_sets or _stored(Path(case.model_dir)):
        inputs, expected = (
            [numpy_helper.to_array(each) if isinstance(each, onnx.TensorProto) else each for each in arrays]
            for arrays in (given, wanted)
        )
        try:
            run = emu.run_model(
                device, model, dict(zip((each.name for each in model.graph.input), inputs, strict=True))
            )
            for found, right in zip(run.output.values(), expected, strict=True):
                np.testing.assert_allclose(found, right, case.rtol, case.atol, strict=True)
        except emu.EmuError as error:
            return "refused", str(error).splitlines()[-1].strip()
        except AssertionError as error:
            return "wrong", " ".join(str(error).split())[:300]
    return "passed", ""


def _stored(folder: Path) -> Iterator[list[list[Any]]]:
    """Older releases of onnx keep their cases in files."""
    for data in sorted(folder.glob("test_data_set_*")):
        yield [list(map(onnx.load_tensor, sorted(data.glob(f"{end}_*.pb")))) for end in ("input", "output")]
