"""Each pass: what it fuses, what it must leave alone, and that the values stay ONNX Runtime's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import emu
import kernels
from benchmarks.networks import by_runtime
from emu.graph.deployment import Deployment, Request

NUMBERS = {"half": 0.5, "one": 1, "two": 2, "three": 3, "zero": 0, "root2": 2**0.5, "cubic": 0.044715, "tiny": 1e-5}
GELU = "d = Div(x, root2) e = Erf(d) s = Add(e, one) p = Mul(x, s) y = Mul(p, half)"
NORM = """m = ReduceMean<axes = [-1]>(x) c = Sub(x, m) q = Pow(c, two) v = ReduceMean<axes = [-1]>(q)
    e = Add(v, tiny) r = Sqrt(e) n = Div(c, r) g = Mul(n, row) y = Add(g, row)"""
HEADS = """a = Reshape(x, split) q = Transpose<perm = [0, 2, 1, 3]>(a) k = Transpose<perm = [0, 2, 3, 1]>(a)
    v = Transpose<perm = [0, 2, 1, 3]>(a) ks = Mul(k, half) s = MatMul(q, ks) d = Div(s, three) m = Add(d, mask)
    p = Softmax<axis = -1>(m) n = IsNaN(p) z = Where(n, zero, p) o = MatMul(z, v)"""

FUSED = {
    "gelu": (GELU, "gelu", "gelu"),
    "gelu, halved first": (
        "h = Mul(half, x) d = Div(x, root2) e = Erf(d) s = Add(one, e) y = Mul(s, h)",
        "gelu",
        "gelu",
    ),
    "gelu by tanh": (
        "h = Mul(x, half) p = Pow(x, three) c = Mul(p, cubic) a = Add(x, c) i = Mul(a, slope) t = Tanh(i) "
        "s = Add(t, one) y = Mul(h, s)",
        "gelu",
        "gelu",
    ),
    "silu": ("s = Sigmoid(x) y = Mul(s, x)", "silu", "silu"),
    "layer norm": (NORM, "layer-norm", "layer_norm"),
    "chain": ("a = Mul(x, row) b = Tanh(a) c = Greater(b, x) d = Sub(a, b) y = Where(c, d, half)", "chains", "chain"),
    "bias and scale": ("h = MatMul(x, w) b = Add(row, h) y = Mul(b, row)", "norms", "matmul"),
    "residual": ("h = MatMul(x, w) b = Add(h, row) r = Add(x, b) y = Relu(r)", "residuals", "matmul"),
    "activation": (f"h = MatMul(x, w) {GELU.replace('(x', '(h')}", "activations", "matmul"),
    "through reshapes": (
        "f = Flatten<axis = 2>(x) h = Gemm<transB = 1, alpha = 0.5>(f, w, row) b = Reshape(h, whole) r = Add(b, x) "
        "y = Tanh(r)",
        "residuals",
        "matmul",
    ),
    "transposes": ("t = Transpose<perm = [0, 2, 1]>(x) y = MatMul(x, t)", "transposes", "matmul"),
    "attention": (f"{HEADS} y = Transpose<perm = [0, 2, 1, 3]>(o)", "attention", "attention"),
    "projections": (
        "a = MatMul(x, w) q = Add(a, row) b = MatMul(x, u) k = Add(b, other) c = MatMul(x, u) v = Add(c, row) "
        "t = Transpose<perm = [0, 2, 1]>(k) s = MatMul(q, t) d = Mul(s, cubic) p = Softmax(d) y = MatMul(p, v)",
        "projections",
        "matmul attention",
    ),
    "attention, heads apart": (f"{HEADS} y = Identity(o)", "attention", "transpose transpose transpose attention"),
}
"""The nodes, the pass that fuses them, and the operators that then run."""
APART = {
    "another constant": (GELU.replace("root2", "two"), "chain"),
    "another factor": ("s = Sigmoid(x) n = Neg(x) y = Mul(s, n)", "chain"),
    "a value read twice": ("s = Sigmoid(x) p = Mul(s, x) y = Concat<axis = 0>(p, s)", "sigmoid multiply concat"),
    "another axis": (NORM.replace("[-1]", "[1]"), "reduce_mean subtract multiply reduce_mean chain chain"),
    "a residual that broadcasts": (
        "h = MatMul(x, w) m = ReduceMax<axes = [1]>(x) y = Add(h, m)",
        "matmul reduce_max add",
    ),
    "a residual after the activation": ("h = MatMul(x, w) r = Relu(h) y = Add(r, x)", "matmul add"),
    "a scale after the residual": ("h = MatMul(x, w) r = Add(h, x) y = Mul(r, two)", "matmul multiply"),
    "a bound that varies": ("m = ReduceMin<keepdims = 0>(x) n = Neg(x) y = Clip(n, m)", "reduce_min negative clip"),
    "a softmax down the columns": (
        "t = Transpose<perm = [0, 2, 1]>(x) s = MatMul(x, t) p = Softmax<axis = 1>(s) y = MatMul(p, x)",
        "matmul softmax matmul",
    ),
}


@pytest.fixture
def net(model_of, floats):
    def make(nodes):
        mask = np.where(np.tri(6, k=-1), 0, -np.inf).astype(np.float32)  # its first row is masked as a whole
        weights = {name: np.float32(value) for name, value in (NUMBERS | {"slope": 0.7978846}).items()}
        weights |= {"row": floats(16), "w": floats(16, 16), "mask": mask, "split": [2, 6, 4, 4], "whole": [2, 6, 16]}
        weights |= {"other": floats(17)[1:], "u": floats(16, 16).T}
        return model_of(f"(float[2, 6, 16] x) => (y) {{ {nodes} }}", 17, **weights), {"x": floats(2, 6, 16)}

    return make


def operators(dev, model, inputs, monkeypatch, **options):
    """Of its layers. Nothing is compiled."""
    monkeypatch.setattr("emu.runtime.precompile.kernels", lambda *_: None)
    layers = Deployment.of(Request(dev, **options), model, inputs).model.layers
    return " ".join(layer.handler.operator.name for layer in layers).replace("power", "multiply")


@pytest.mark.parametrize("case", FUSED)
def test_a_pass_fuses_unless_it_is_switched_off(dev, net, monkeypatch, case):
    nodes, name, expected = FUSED[case]
    assert operators(dev, *net(nodes), monkeypatch) == expected
    assert operators(dev, *net(nodes), monkeypatch, no_fuse=name) != expected


@pytest.mark.parametrize("case", APART)
def test_a_pass_leaves_alone_what_only_resembles_its_pattern(dev, net, monkeypatch, case):
    assert operators(dev, *net(APART[case][0]), monkeypatch) == APART[case][1]


TIERS = {"chain": (), **dict.fromkeys(("through reshapes", "projections", "layer norm"), pytest.mark.slow)}


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=TIERS.get(case, pytest.mark.exhaustive)) for case in FUSED | APART]
)
def test_the_values_are_onnx_runtimes(dev, net, case):
    model, inputs = net((FUSED | APART)[case][0])
    run = emu.run_model(dev, model, inputs, check=True)
    assert_allclose(run.output["y"], by_runtime(model, inputs)["y"], 1e-4, 1e-4, strict=True)
    counts = run.report.model
    assert counts["nodes"] == len(model.graph.node) == counts["layers"] + counts["fused"] + counts["views"]


def test_a_chain_moves_each_tensor_once(dev, model_of, floats):
    model = model_of("(float[65536] x) => (y) { a = Relu(x) b = Add(a, x) y = Relu(b) }")
    fused, apart = (emu.run_model(dev, model, {"x": floats(65536)}, no_fuse=off).report for off in ((), "all"))
    assert (fused.ddr_read_bytes, fused.ddr_write_bytes, fused.smc_write_bytes) == (2**18, 2**18, 0)
    assert (fused.stages[0]["name"], fused.stages[0]["fused"]) == ("a", ["b", "y"])
    assert fused.cycles < apart.cycles


@pytest.mark.slow
def test_each_value_in_a_chain_keeps_its_dtype(mt, model_of):
    text = """(float[5] x) => (y, z) {
        i = Cast<to = 5>(x) twice = Add(i, i) y = Cast<to = 1>(twice) h = Cast<to = 10>(x) z = Cast<to = 1>(h) }"""
    inputs = {"x": np.float32([2.9, -2.9, 20000, 1e9, 2049])}
    for off in ((), "chains"):
        y, z = emu.run_model(mt, model_of(text), inputs, no_fuse=off).output.values()
        assert y.tolist() == [4, -4, 40000 - 2**16, -2, 4098]
        assert z.tolist()[3:] == [np.inf, 2048]


def test_an_unknown_fusion_is_refused_with_the_known_ones(dev, dense):
    with pytest.raises(emu.EmuError, match="no fusion 'gleu'. Use all, or some of quantised, gelu"):
        emu.run_model(dev, dense[0], {"x": dense[1]}, no_fuse=["silu,gleu"])


@emu.operator(inputs=["a", "b", "c"], reference=lambda a, b, c: a @ b + c, onnx="MatMul")
def biased_product(job, a, b, c=None):
    return kernels.matmul(job, a, b, c)


@emu.operator(inputs=["a", "b"], reference=lambda a, b: a @ b, onnx="MatMul")
def bare_product(job, a, b):
    return kernels.matmul(job, a, b)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("operator", "fused", "lost"), [(biased_product, ["s", "b"], "1 Relu"), (bare_product, ["s"], "1 Add, 1 Relu")]
)
def test_a_users_operator_keeps_the_fusions_that_it_can(dev, net, operator, fused, lost):
    model, inputs = net("h = MatMul(x, w) s = Mul(h, row) b = Add(s, row) y = Relu(b)")
    run = emu.run_model(dev, model, inputs, operators=[operator])
    assert_allclose(run.output["y"], by_runtime(model, inputs)["y"], 1e-4, 1e-4)
    assert (run.report.stages[0]["op"], run.report.stages[0]["fused"]) == (operator.name, fused)
    (warning,) = run.report.warnings
    assert warning.startswith(f"{operator.name} loses fusions")
    assert warning.endswith(f": {lost}.")


def test_a_pattern_never_swallows_a_users_operator(dev, net, monkeypatch):
    @emu.elementwise(onnx="Erf")
    def rough_erf(x):
        return x

    @emu.operator(inputs=["x"], reference=lambda x: x / x.max(), onnx="Erf")
    def reads_its_input(job, x):
        return kernels.divide(job, x, np.array(x.max()))

    assert operators(dev, *net(GELU), monkeypatch, operators=[rough_erf]) == "rough_erf"
    assert operators(dev, *net(GELU), monkeypatch, operators=[reads_its_input]) == "divide reads_its_input chain"
