"""Tuning a model, its plan, and the gaps that keep the cores out of one bank."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import combinations

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import emu
import kernels
from emu.library import map_elements

LAYERS = "(float[n, 64] x) => (y) { a = MatMul(x, w) b = MatMul(a, w) c = MatMul(b, v) y = MatMul(c, last) }"


@pytest.fixture(scope="module")
def net(model_of, floats):
    weights = {"w": floats(64, 64) / 8, "v": floats(64, 64)[::-1] / 8, "last": floats(64, 8)}
    return model_of(LAYERS, **weights), {"x": floats(96, 64)}


@pytest.fixture(scope="module")
def tuned(net):
    told = []
    return emu.tune_model(emu.Device("FT78NE"), *net, core_mask=0x0F, progress=lambda *each: told.append(each)), told


def test_each_distinct_layer_is_searched_once(tuned):
    assert [each[1:] for each in tuned[1] if each[0] == "Tuning"] == [(done, 3) for done in range(4)]


def test_a_saved_plan_gives_its_run_again(dev, net, tuned, tmp_path):
    tuned[0].save(path := tmp_path / "plan.json")
    plan, run, default = (
        json.loads(path.read_text()),
        emu.run_model(dev, *net, plan=path),
        emu.run_model(dev, *net, core_mask=0x0F),
    )
    assert (plan["version"], plan["complete"], run.report.warnings) == (1, True, [])
    assert plan["cycles"] == run.report.cycles <= plan["default_cycles"] == default.report.cycles
    assert_allclose(run.output["y"], default.output["y"], atol=1e-4)
    for layer, stage in zip(plan["layers"], run.report.stages, strict=True):
        assert (layer["kernel"], layer["core_mask"], layer["tiling"]) == ("matmul", 0x0F, stage["tiling"])
        assert layer["knobs"] == {knob: stage["parameters"][knob] for knob in kernels.matmul.knobs}


def test_its_tensors_lie_where_the_run_has_them_and_never_on_each_other(dev, net, tuned):
    plan, logged = tuned[0], emu.run_model(dev, *net, plan=tuned[0]).log.tensors
    tensors = {each.name: each for each in plan.tensors}
    assert {name: (each.role, each.lifetime) for name, each in tensors.items()} == {
        **dict.fromkeys(("w", "v", "last"), ("weight", (0, 3))),
        **{"x": ("input", (0, 3)), "y": ("output", (3, 3))},
        **{name: ("intermediate", (first, first + 1)) for first, name in enumerate("abc")},
    }
    assert {(t.region, t.address, t.size_bytes) for t in plan.tensors} == {t[1:4] for t in logged}
    assert (plan.layers[1].inputs, plan.layers[1].outputs) == (["a", "w"], ["b"])
    for a, b in combinations(plan.tensors, 2):
        if a.lifetime[0] <= b.lifetime[1] and b.lifetime[0] <= a.lifetime[1]:
            assert a.address + a.size_bytes <= b.address or b.address + b.size_bytes <= a.address


def test_an_edited_plan_is_followed(dev, net, tuned):
    plan = tuned[0].to_dict()
    plan["layers"][2] |= {"core_mask": 1, "knobs": {"rows": 8, "columns": 16, "depth": 16}, "tiling": None}
    stage = emu.run_model(dev, *net, plan=plan).report.stages[2]
    assert (stage["core_mask"], stage["parameters"]["rows"]) == (1, 8)
    plan["tensors"][0]["address"] += 64
    assert "The tensor w does not lie where the plan says" in emu.run_model(dev, *net, plan=plan).report.warnings[0]


def test_a_plan_for_something_else_is_refused_by_what_differs(dev, mt, net, tuned, model_of, floats):
    (model, inputs), figures = net, dev.chip.figures
    faster = emu.Device(dev.chip.with_figures({"ddr.peak_gbps": replace(figures["ddr.peak_gbps"], value=12.0)}))
    weights = {"w": floats(64, 64), "v": floats(64, 64), "last": floats(64, 8)}
    for device, other, given, options, words in [
        (mt, model, inputs, {}, "for the chip FT78NE, and this run is on MT7004"),
        (faster, model, inputs, {}, "other figures of the chip"),
        (dev, model, {"x": floats(5, 64)}, {}, r"input x as fp32 of the shape \[96, 64\]; .* \[5, 64\]"),
        (
            dev,
            model_of(LAYERS, **weights | {"last": floats(64, 9)}),
            inputs,
            {},
            r"layer y \(MatMul\) reads the shapes",
        ),
        (
            dev,
            model_of(LAYERS.replace("MatMul(b, v)", "Softmax(b)"), **weights),
            inputs,
            {},
            r"layer 2 is c \(MatMul\)",
        ),
        (dev, model_of(LAYERS.replace("(b, v)", "(b, w)"), **weights), inputs, {}, "their connections"),
        (dev, model, inputs, {"core_mask": 3}, "core_mask=0xf, and this run 0x3"),
        (dev, model, inputs, {"smc": False}, "smc=True, and this run False"),
    ]:
        with pytest.raises(emu.EmuError, match=words):
            emu.run_model(device, other, given, plan=tuned[0], **options)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda plan: plan.update(version=2), "version 2, and this emu reads version 1"),
        (lambda plan: plan.pop("layers"), "is no plan"),
        (lambda plan: plan["layers"][1].update(core_mask="all"), "damaged at layers.1.core_mask"),
        (lambda plan: plan["layers"][1]["tiling"].update(buffers=3), "layer b: buffers must be 1"),
        (lambda plan: plan["layers"][1]["knobs"].update(alpha=2), "the knob alpha, which matmul lacks"),
    ],
)
def test_a_damaged_plan(dev, net, tuned, change, words):
    change(plan := tuned[0].to_dict())
    with pytest.raises(emu.EmuError, match=words):
        emu.run_model(dev, *net, plan=plan)


def test_an_interrupted_tuning_keeps_what_it_found_and_goes_on_from_there(dev, net, tuned, tmp_path):
    path, told = tmp_path / "plan.json", []

    def interrupt(what, done, planned):
        if (what, done) == ("Tuning", 1):
            assert any(layer["tuned"] for layer in json.loads(path.read_text())["layers"])
            raise KeyboardInterrupt

    with pytest.warns(UserWarning, match="interrupted"):
        partial = emu.tune_model(dev, *net, core_mask=0x0F, file=path, progress=interrupt)
    assert not partial.complete
    assert "interrupted" in emu.run_model(dev, *net, plan=path).report.warnings[0]
    with ThreadPoolExecutor(1) as pool:
        whole = emu.tune_model(dev, *net, core_mask=0x0F, file=path, executor=pool, progress=lambda *a: told.append(a))
    assert ("Tuning", 2, 2) in told
    assert whole == tuned[0]


def test_tuning_finds_what_an_operators_default_misses(dev, model_of, floats):
    @emu.operator(inputs=["x"], reference=lambda x: np.maximum(x, 0), onnx="Relu", knobs={"passes": (1, 2, 3)})
    def wasteful(job, x, passes=3):
        out = job.output(x.shape, x.dtype)
        for _ in range(passes):
            map_elements(job, kernels.relu.function.__wrapped__, [x], out)
        return out

    model, inputs = model_of("(float[4096] x) => (y) { y = Relu(x) }"), {"x": floats(4096)}
    plan = emu.tune_model(dev, model, inputs, operators=[wasteful])
    assert plan.layers[0].knobs == {"passes": 1}
    assert emu.run_model(dev, model, inputs, operators=[wasteful], plan=plan).report.cycles < plan.default_cycles / 2
    with pytest.raises(emu.EmuError, match="own operators it has wasteful, and this run none"):
        emu.run_model(dev, model, inputs, plan=plan)


def test_the_command_tunes_and_follows(cli, dense, tmp_path):
    onnx.save(dense[0], model := tmp_path / "net.onnx")
    plan, shape = tmp_path / "plan.json", ("--shape", "batch=8")
    first = cli("model", model, *shape, "--tune", plan, "--json")
    assert "Tuned 2 of 2 distinct layers" in first.stderr
    assert first.json["cycles"] == cli("model", model, *shape, "--plan", plan, "--json").json["cycles"]
    again = cli("model", model, *shape, "--tune", plan)
    assert (again.returncode, "Tuned" in again.stderr) == (0, False)
    assert "would overwrite an input" in cli("model", model, *shape, "--tune", model).stderr
    assert "chip FT78NE" in cli("model", model, *shape, "--plan", plan, "--chip", "MT7004").stderr


@pytest.mark.slow
def test_gaps_in_the_weights_keep_the_cores_out_of_one_bank(dev, model_of, floats):
    """Each core's 64 filters take 9 times 64 KiB, which is banks times page."""
    model = model_of("(float[1, 256, 4, 4] x) => (y) { y = Conv<pads = [1, 1, 1, 1]>(x, w) }", w=floats(512, 256, 3, 3))
    inputs = {"x": floats(1, 256, 4, 4)}
    plan = emu.tune_model(dev, model, inputs).to_dict()
    plan["layers"][0] |= {"knobs": {"filters": 64, "rows": 4, "channels": 64}, "tiling": None}
    padded = emu.run_model(dev, model, inputs, plan=plan)
    plan["options"]["pad_weights"] = False
    packed = emu.run_model(dev, model, inputs, plan=plan)
    assert_array_equal(padded.output["y"], packed.output["y"])
    assert "collide in a bank" in packed.report.advice
    assert "collide" not in (padded.report.advice or "")
    assert padded.report.cycles < 0.9 * packed.report.cycles
    assert padded.report.peak_bytes["ddr"] - packed.report.peak_bytes["ddr"] == 7 * 8192
    assert padded.report.ddr_read_bytes == packed.report.ddr_read_bytes


@pytest.mark.slow
def test_the_searches_run_on_dask(dev, model_of, floats):
    distributed = pytest.importorskip("distributed")
    model = model_of("(float[96, 64] x) => (y) { a = MatMul(x, w) b = Neg(a) y = Relu(b) }", w=floats(64, 64))
    where = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    where["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **where) as cluster:
        plan = emu.tune_model(dev, model, inputs := {"x": floats(96, 64)}, scheduler=cluster.scheduler_address)
    assert plan == emu.tune_model(dev, model, inputs)
