"""`emu model`"""

import csv
import json

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose


@pytest.fixture
def net(cli, dense, tmp_path, monkeypatch):
    """Runs the dense model in a folder that holds its input as x.npy and x.pb."""
    monkeypatch.chdir(tmp_path)
    onnx.save(dense[0], "net.onnx")
    np.save("x.npy", dense[1])
    onnx.save_tensor(onnx.numpy_helper.from_array(dense[1]), "x.pb")
    return lambda *args: cli("model", "net.onnx", *args)


@pytest.mark.parametrize("source", ["x.npy", "x=x.npy", "x=x.pb"])
def test_inputs_and_outputs_are_files(net, dense, source):
    assert net("--input", source, "--output", "y.npy").returncode == 0
    assert_allclose(np.load("y.npy"), dense[2], atol=1e-4, strict=True)


def test_a_damaged_tensor(net, tmp_path):
    (tmp_path / "x.pb").write_bytes((tmp_path / "x.pb").read_bytes()[:99])
    done = net("--input", "x.pb")
    assert done.returncode == 2
    assert "input x: x.pb is no ONNX tensor" in done.stderr


@pytest.mark.parametrize("shape", ["x=8,16", "batch=8"])
def test_a_dynamic_dimension_must_be_set(net, shape):
    done = net()
    assert done.returncode == 2
    assert "(batch, 16)" in done.stderr
    assert net("--shape", shape, "--json").json["inputs"] == {"x": {"shape": [8, 16], "dtype": "fp32"}}


def test_the_table_has_a_row_for_each_layer_and_the_total(net):
    report, lines = net("--input", "x.npy", "--json").json, net("--input", "x.npy").stdout.splitlines()
    rows = {words[0]: words for line in lines if (words := line.split())}
    assert {"Cycles", "Share", "GFLOPS", "Bound", "Tiling"} <= set(rows["Stage"])
    for stage in (*report["stages"], report | {"name": "Total"}):
        assert {f"{stage['cycles']:,}", f"{stage['cycles'] / report['cycles']:.1%}"} <= set(rows[stage["name"]])


@pytest.mark.parametrize(
    ("flags", "layers", "uses_smc"), [((), 2, True), (("--no-smc",), 2, False), (("--no-fold-activations",), 3, True)]
)
def test_switches(net, flags, layers, uses_smc):
    report = net("--input", "x.npy", "--json", *flags).json
    assert (len(report["stages"]), report["smc_write_bytes"] > 0) == (layers, uses_smc)


def test_masks_are_compared_in_json_csv_and_the_table(net, tmp_path):
    reports = net("--input", "x.npy", "--mask", "0x1,0xff", "--json", "--csv", "layers.csv").json
    assert [report["core_mask"] for report in reports] == [0x1, 0xFF]
    rows = csv.DictReader((tmp_path / "layers.csv").read_text().splitlines())
    assert [(row["name"], row["fused"], int(row["cycles"])) for row in rows] == [
        (stage["name"], " ".join(stage["fused"]), stage["cycles"]) for report in reports for stage in report["stages"]
    ]
    one, eight = (report["cycles"] for report in reports)
    total = next(line for line in net("--input", "x.npy", "--mask", "0x1,0xff").stdout.splitlines() if "Total" in line)
    assert total.split() == ["Total", f"{one:,}", f"{eight:,}", f"{one / eight:.2f}"]


def test_hundreds_of_layers_stay_readable(cli, model_of, tmp_path):
    nodes = " ".join(f"layer{i + 1} = Relu(layer{i})" for i in range(300))
    onnx.save(model_of(f"(float[4096] layer0) => (layer300) {{ {nodes} }}"), path := tmp_path / "deep.onnx")
    table = cli("model", path).stdout.splitlines()
    traced = cli("model", path, "--trace", "--perfetto", tmp_path / "trace.json").stdout.splitlines()
    assert any(line.startswith("The costliest 5 of 300 stages") for line in table)
    assert 300 < len(table) < 350
    assert any("core 7" in line for line in traced)
    assert len(traced) - len(table) < 50
    assert max(map(len, traced)) <= 100
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {f"layer{i + 1}" for i in range(300)} <= {event["name"] for event in events}
