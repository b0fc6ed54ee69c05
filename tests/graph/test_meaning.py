"""A node means the same on a constant as on an input, in every opset: ONNX Runtime's result."""

import zlib

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper

import emu
from benchmarks.networks import by_runtime

OPSETS = range(9, 22)


class Draw:
    """Seeded operands and attributes for one node."""

    def __init__(self, seed, opset):
        self.rng, self.opset = np.random.default_rng(seed), opset

    def floats(self, *shape):
        return self.rng.standard_normal(shape or (2, 3, 4)).astype(np.float32)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def axis(self, rank=3):
        return int(self.rng.integers(-rank * (self.opset >= 11), rank))

    def moved(self, since, inputs, attributes=None, **lists):
        """`lists` are attributes before that opset, and inputs from it on."""
        if self.opset < since:
            return inputs, (attributes or {}) | lists
        return [*inputs, *map(np.int64, lists.values())], attributes or {}

    def window(self, **more):
        pads = self.pick({}, {"pads": [1, 0, 1, 1]}, {"auto_pad": "SAME_UPPER"})
        return {"kernel_shape": [self.pick(2, 3), 3], "strides": [self.pick(1, 2), self.pick(1, 2)], **pads, **more}


def reduction(since):
    return lambda d: d.moved(since, [d.floats()], {"keepdims": d.pick(0, 1)}, axes=[d.axis()])


def rows(d):
    return [d.floats()], d.pick({}, {"axis": d.axis()})


def integers(d):
    return [d.rng.integers(-50, 50, (3, 4)), d.rng.choice([-7, -2, 3, 5], (4,))], {}


def slicing(d):
    if d.opset < 10:
        return [d.floats()], {"starts": [d.pick(-9, 1)], "ends": [d.pick(-1, 2**62)], "axes": [2]}
    start, end, step = d.pick((1, 2**63 - 1, 2), (-1, -(2**63), -1), (-9, -9, -1), (9, 0, -2))
    return [d.floats(), *np.int64([[start], [end], [2], [step]])], {}


def resize(d):
    scales = np.float32([1, 1, d.pick(0.6, 2, 2.5), d.pick(1, 1.5)])
    attributes = {"mode": d.pick("nearest", "linear")}
    if d.opset < 11:
        return [d.floats(1, 2, 5, 4), scales], attributes
    attributes["coordinate_transformation_mode"] = d.pick("half_pixel", "asymmetric", "pytorch_half_pixel")
    return [d.floats(1, 2, 5, 4), np.float32([]), scales], attributes


def quantised(d):
    zero = d.pick(np.uint8(131), np.int8(-3))
    return [d.rng.integers(0, 100, (2, 5)).astype(zero.dtype), np.float32(0.1), *d.pick([zero], [])], {}


SERVED = {
    **dict.fromkeys(("Softmax", "LogSoftmax"), rows),
    **dict.fromkeys(("ReduceMean", "ReduceMax", "ReduceMin"), reduction(18)),
    "ReduceSum": reduction(13),
    "ArgMax": lambda d: ([d.floats().round()], {"axis": d.axis()} | {"select_last_index": 1} if d.opset > 11 else {}),
    "BatchNormalization": lambda d: ([d.floats() + 5, *d.floats(3, 3), 1 + d.floats(3) ** 2], {"epsilon": 0.1}),
    "LayerNormalization": lambda d: ([d.floats(), d.floats(4)], {"axis": d.pick(-1, 2)}),
    "Clip": lambda d: ([d.floats()], {"min": -0.5}) if d.opset < 11 else ([d.floats(), np.float32(-0.5)], {}),
    "Div": integers,
    "Pow": lambda d: ([np.abs(d.floats()), d.floats(4)], {}),
    "Sum": lambda d: ([d.floats(4), d.floats(), d.floats(3, 1)], {}),
    "Cast": lambda d: ([9 * d.floats()], {"to": d.pick(onnx.TensorProto.INT32, onnx.TensorProto.BOOL)}),
    "Elu": lambda d: ([d.floats()], d.pick({}, {"alpha": 0.3})),
    "HardSigmoid": lambda d: ([3 * d.floats()], d.pick({}, {"alpha": 0.5, "beta": 0.1})),
    "Gemm": lambda d: (
        [d.floats(4, 4), d.floats(4, 4), d.floats(*d.pick((4,), (4, 1)))],
        {"transA": d.pick(0, 1), "transB": d.pick(0, 1), "alpha": d.pick(1.0, 0.5), "beta": d.pick(1.0, 2.0)},
    ),
    "Conv": lambda d: ([d.floats(1, 4, 6, 7), d.floats(6, 2, 3, 3)], d.window(group=2, kernel_shape=[3, 3])),
    "MaxPool": lambda d: ([d.floats(1, 2, 6, 7)], d.window()),
    "AveragePool": lambda d: ([d.floats(1, 2, 6, 7)], d.window(count_include_pad=d.pick(0, 1))),
    "GlobalMaxPool": lambda d: ([d.floats(*d.pick((2, 3, 4), (1, 2, 3, 4, 2)))], {}),
    "Slice": slicing,
    "Gather": lambda d: ([d.floats(), np.int64([[1, 0]])], {"axis": d.axis()}),
    "Squeeze": lambda d: d.moved(13, [d.floats(1, 3, 1)], axes=d.pick([0], [2, 0])),
    "Unsqueeze": lambda d: d.moved(13, [d.floats()], axes=d.pick([0, 4], [3, 1])),
    "Flatten": rows,
    "OneHot": lambda d: ([np.int64([[0, 3], [2, 1]]), np.int64(3), np.float32([-1, 2])], {"axis": d.pick(-1, 0, 1)}),
}
OTHERS = {
    **dict.fromkeys(("ReduceL1", "ReduceL2", "ReduceProd", "ReduceLogSumExp", "ReduceSumSquare"), reduction(18)),
    **dict.fromkeys(("Selu", "Softsign", "Sign", "Round", "Mish", "Shrink"), lambda d: ([2 * d.floats()], {})),
    "Hardmax": rows,
    "LRN": lambda d: ([3 * d.floats(1, 5, 2, 2)], {"size": 3, "alpha": 0.5}),
    "LpNormalization": lambda d: ([d.floats()], {"p": d.pick(1, 2), "axis": d.axis()}),
    "LpPool": lambda d: ([d.floats(1, 2, 6, 7)], d.window()),
    "InstanceNormalization": lambda d: ([d.floats(), *d.floats(2, 3)], {}),
    "Einsum": lambda d: ([d.floats(), d.floats(4, 2)], {"equation": "bij,jb->ib"}),
    "Mod": lambda d: (integers(d)[0], {"fmod": d.pick(0, 1)}),
    "Pad": lambda d: d.moved(11, [d.floats()], {"mode": d.pick("constant", "edge")}, pads=[0, 1, 2, 0, 0, 1]),
    "Resize": resize,
    "CumSum": lambda d: ([d.floats(), np.int64(d.axis())], {"exclusive": d.pick(0, 1), "reverse": d.pick(0, 1)}),
    "DequantizeLinear": quantised,
    "QuantizeLinear": lambda d: ([9 * d.floats(), *quantised(d)[0][1:]], {}),
}
"""Those that the library does not serve may be refused, but must never be wrong."""


def cases(kind, are_constant):
    """For each opset that has the operator: a model, its inputs and the right result. Sizes are always constants."""
    for opset in (each for each in OPSETS if onnx.defs.has(kind, each)):
        operands, attributes = (SERVED | OTHERS)[kind](Draw([zlib.crc32(kind.encode()), opset], opset))
        arrays = {f"x{index}": np.asarray(each) for index, each in enumerate(operands)}
        node = helper.make_node(kind, list(arrays), ["y"], **attributes)
        inputs = {} if are_constant else {"x0": arrays.pop("x0")}
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in inputs.items()
        ]
        weights = [onnx.numpy_helper.from_array(each, name) for name, each in arrays.items()]
        graph = helper.make_graph([node], "net", declared, [onnx.ValueInfoProto(name="y")], weights)
        model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])
        yield model, inputs, by_runtime(model, inputs)["y"]


def assert_right_or_refused(dev, kind, are_constant):
    passed = 0
    for model, inputs, expected in cases(kind, are_constant):
        try:
            run = emu.run_model(dev, model, inputs, host_fallback=True)
        except emu.errors.Unsupported as error:
            if kind in SERVED or "reference gets" not in str(error):
                raise
        else:
            passed += 1
            assert_allclose(run.output["y"], expected, 1e-5, 1e-5, err_msg=onnx.printer.to_text(model), strict=True)
            assert run.report.model["folded"] == are_constant or kind in OTHERS
    assert passed


@pytest.mark.parametrize("kind", SERVED | OTHERS)
def test_a_node_on_constants(dev, kind):
    assert_right_or_refused(dev, kind, True)


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param(kind, marks=pytest.mark.slow if kind in ("Softmax", "Gemm", "Slice") else pytest.mark.exhaustive)
        for kind in SERVED | OTHERS
    ],
)
def test_a_node_on_an_input(dev, kind):
    assert_right_or_refused(dev, kind, False)


def test_what_onnxs_reference_gets_wrong_is_refused(dev, model_of, floats):
    text = "() => (y) { y = Hardmax<axis = 1>(w) }"
    with pytest.raises(emu.EmuError, match="Hardmax y: .* Export it with opset 13 or later"):
        emu.run_model(dev, model_of(text, 11, w=floats(2, 3, 4)))
    assert emu.run_model(dev, model_of(text, 13, w=floats(2, 3, 4))).output["y"].sum() == 8


def test_a_folded_shape_is_held_against_the_inferred_one(dev, model_of, floats, monkeypatch):
    monkeypatch.setattr("onnx.reference.ReferenceEvaluator.run", lambda *_: [floats(3)])
    with pytest.raises(emu.EmuError, match=r"gives the shape \(3,\) for y, but ONNX infers \(2,\)"):
        emu.run_model(dev, model_of("() => (y) { y = Det(w) }", w=floats(2, 3, 3)))


def test_constants_keep_all_of_int64(dev, model_of):
    run = emu.run_model(dev, model_of("() => (y, z) { y = ReduceSum(w) z = Mul(w, w) }", w=[2**31, 3]))
    assert (run.output["y"].tolist(), run.output["z"].tolist()) == ([2**31 + 3], [2**62, 9])


@pytest.mark.slow
def test_check_does_not_blame_an_operator_for_an_older_opset(dev, model_of, floats):
    model = model_of("(float[2, 3, 4] x) => (y) { y = Softmax<axis = 1>(x) }", 11)
    run = emu.run_model(dev, model, {"x": floats(2, 3, 4)}, operators=["softmax"], check=True)
    assert_allclose(run.output["y"].sum((1, 2)), 1, 1e-5)


BRANCHES = """(float[2, k] x) => (y) {
    shape = Shape(x)
    width = Gather(shape, one)
    is_column = Equal(width, one)
    doubled = Add(x, x)
    odd = Hardmax(x)
    y = If(is_column) <
        then_branch = narrow () => (t) {
            t = If(is_column) <
                then_branch = a () => (u) { u = Squeeze(doubled, one) },
                else_branch = b () => (u) { u = Identity(odd) }>
        },
        else_branch = wide () => (t) <float[1] w = {3}> { t = Add(x, w) }>
}"""


def test_an_if_on_a_known_condition_runs_only_its_branch(dev, model_of, floats):
    model = model_of(BRANCHES, one=[1])
    for x, expected in ((floats(2, 1), 2 * floats(2, 1)[:, 0]), (floats(2, 3), floats(2, 3) + 3)):
        run = emu.run_model(dev, model, {"x": x})
        assert_array_equal(run.output["y"], expected, strict=True)
        assert [stage["op"] for stage in run.report.stages] == ["add"]


def test_an_if_on_data_runs_only_on_the_host(dev, model_of, floats):
    model = model_of("""(bool c, float[3] x) => (float[3] y) {
        r = Relu(x)
        y = If(c) <then_branch = a () => (t) { t = Neg(r) }, else_branch = b () => (t) { t = Identity(x) }>
    }""")
    with pytest.raises(emu.EmuError, match="If y: No operator serves it"):
        emu.run_model(dev, model, inputs := {"c": np.array(True), "x": floats(3)})
    assert_array_equal(emu.run_model(dev, model, inputs, host_fallback=True).output["y"], -np.maximum(floats(3), 0))


def test_the_hosts_layers_take_no_cycles_and_are_marked(dev, model_of, floats):
    model = model_of(
        "(float[1, 1, 3, 4, 4] x) => (y) { a = Relu(x) c = Conv(a, w) d = Det(c) y = Relu(d) }", w=floats(2, 1, 2, 2, 2)
    )
    run = emu.run_model(dev, model, inputs := {"x": floats(1, 1, 3, 4, 4)}, host_fallback=True)
    assert_allclose(run.output["y"], by_runtime(model, inputs)["y"], 1e-4, 1e-4, strict=True)
    assert [(each["on_host"], each["cycles"] > 0) for each in run.report.stages] == [
        (False, True),
        (True, False),
        (True, False),
        (False, True),
    ]
    assert "These nodes ran on the host, and their time is not in the cycles: 1 Conv, 1 Det." in run.report.warnings


def test_the_host_does_not_stand_in_for_a_tiling_that_does_not_fit(dev, model_of):
    model, inputs = model_of("(float[n] x) => (y) { y = Relu(x) }"), {"x": np.ones(2**22, np.float32)}
    with pytest.raises(emu.EmuError, match="This tiling needs"):
        emu.run_model(dev, model, inputs, host_fallback=True, tiling=emu.Tiling(2**20))
