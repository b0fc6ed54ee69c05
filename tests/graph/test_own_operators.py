"""A user's operator serves a node, or replaces the library's; and `check` holds each layer to a reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import emu

OWN = """
import emu

@emu.elementwise(onnx="Relu")
def leaking(x):
    return x if x > 0 else x / 8
"""
NEGATE = """
#include "78NE/utils.h"
void negate(const float *x, float *y, int n, int mask) {
    int share = n / GetCoreNum(mask), first = share * GetLogicCoreId(mask, DNUM);
    for (int i = first; i < first + share; i++) y[i] = -x[i];
}
"""


@emu.elementwise(onnx="mine.Scale")
def scale(x, factor=1.0):
    return x * factor


def test_it_serves_a_node_with_its_attributes(dev, model_of, floats):
    model = model_of("(float[9] x) => (float[9] y) { y = mine.Scale<factor = 3.0>(x) }")
    run = emu.run_model(dev, model, {"x": floats(9)}, operators=[scale])
    assert_allclose(run.output["y"], 3 * floats(9))
    assert [(stage["node"], stage["op"]) for stage in run.report.stages] == [("mine.Scale", "scale")]


def test_an_attribute_that_it_would_lose_is_refused(dev, model_of, floats):
    model = model_of("(float[9] x) => (y) { y = mine.Scale<offset = 2.0>(x) }")
    with pytest.raises(emu.EmuError, match=r"mine.Scale y: scale does not support the attribute offset=2.0"):
        emu.run_model(dev, model, {"x": floats(9)}, operators=[scale])


def test_a_result_unlike_the_models_is_refused(dev, model_of, floats):
    model = model_of("(float[9] x) => (float[3] y) { y = mine.Scale(x) }")
    with pytest.raises(emu.EmuError, match=r"scale gives fp32 \(9,\) for y, but the model has fp32 \(3,\)"):
        emu.run_model(dev, model, {"x": floats(9)}, operators=[scale])


def test_it_replaces_the_librarys_and_is_not_folded_away(dev, dense):
    model, x, _ = dense
    w, v = (np.frombuffer(each.raw_data, np.float32).reshape(each.dims) for each in model.graph.initializer)
    run = emu.run_model(dev, model, {"x": x}, operators={"Relu": scale})
    assert [stage["op"] for stage in run.report.stages] == ["matmul", "scale", "matmul"]
    assert_allclose(run.output["y"], x @ w @ v, atol=1e-4)


@pytest.mark.slow
def test_check_names_the_first_layer_that_differs(cli, model_of, tmp_path):
    model = model_of("(float[64] x) => (y) { a = Neg(x) first = Relu(a) y = Relu(first) }")
    (path := tmp_path / "net.onnx").write_bytes(model.SerializeToString())
    (tmp_path / "own.py").write_text(OWN)
    assert cli("model", path, "--check").returncode == 0
    done = cli("model", path, "--check", "--operator", f"{tmp_path}/own.py:leaking")
    assert done.returncode == 1
    assert "The layer 'first' (Relu) differs from ONNX's reference" in " ".join(done.stderr.split())


@pytest.mark.slow
def test_check_holds_an_operator_to_its_own_reference(dev, model_of, floats):
    @emu.elementwise(reference=lambda x: 2 * x, onnx="Double")
    def doubled(x):
        return 3 * x

    model = model_of("(float[9] x) => (float[9] y) { y = mine.Double(x) }")
    with pytest.raises(emu.EmuError, match="The layer 'y' .* differs from the reference of doubled"):
        emu.run_model(dev, model, {"x": floats(9)}, operators=[doubled], check=True)


@pytest.mark.slow
def test_it_may_be_written_in_c(dev, model_of, floats, tmp_path):
    (tmp_path / "negate.c").write_text(NEGATE)
    library = emu.compile_c(tmp_path / "negate.c")

    @emu.operator(inputs=["x"], reference=np.negative, onnx="Neg")
    def negate(job, x):
        y = job.output(x.shape, x.dtype)
        job.phase(library.negate, x, y, x.size, job.core_mask)
        return y

    model = model_of("(float[4096] x) => (y) { a = Neg(x) b = Relu(a) y = Neg(b) }")
    run = emu.run_model(dev, model, {"x": floats(4096)}, operators=[negate], check=True)
    assert_allclose(run.output["y"], np.minimum(floats(4096), 0))
    assert [stage["op"] for stage in run.report.stages] == ["negate", "relu", "negate"]
    assert (run.report.stages[0]["ddr_read_bytes"], run.report.stages[0]["smc_write_bytes"]) == (4 * 4096, 4 * 4096)
