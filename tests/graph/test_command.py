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
    table = cli("model", path, "--no-fuse", "chains").stdout.splitlines()
    traced = cli("model", path, "--no-fuse=all", "--trace", "--perfetto", tmp_path / "trace.json").stdout.splitlines()
    assert any(line.startswith("The costliest 5 of 300 stages") for line in table)
    assert 300 < len(table) < 350
    assert any("core 7" in line for line in traced)
    assert len(traced) - len(table) < 50
    assert max(map(len, traced)) <= 100
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {f"layer{i + 1}" for i in range(300)} <= {event["name"] for event in events}


def test_long_names_keep_one_line_and_operators_have_totals(cli, dense, tmp_path):
    model = onnx.ModelProto.FromString(dense[0].SerializeToString())
    for node in model.graph.node:
        node.name = f"/encoder/{'block/' * 20}{node.name}"
    onnx.save(model, path := tmp_path / "long.onnx")
    report = cli("model", path, "--shape", "batch=8", "--json").json
    lines = cli("model", path, "--shape", "batch=8").stdout.splitlines()
    assert max(map(len, lines)) <= 100
    rows = [line.split() for line in lines if line.startswith("/encoder/")]
    assert [(row[0][-2:], row[1], row[2]) for row in rows] == [
        (stage["name"][-2:], "matmul", f"{stage['cycles']:,}") for stage in report["stages"]
    ]
    assert ["matmul", "2", f"{report['cycles']:,}", "100.0%"] in [line.split() for line in lines]


def test_json_and_csv_have_each_layers_shapes(net, tmp_path):
    first, _ = net("--input", "x.npy", "--json", "--csv", "layers.csv").json["stages"]
    assert (first["input_shapes"], first["output_shapes"], first["on_host"]) == ([[8, 16], [16, 32]], [[8, 32]], False)
    row = next(csv.DictReader((tmp_path / "layers.csv").read_text().splitlines()))
    assert (row["input_shapes"], row["output_shapes"]) == ("8x16 16x32", "8x32")


def test_one_input_from_a_file_and_the_rest_by_their_shapes(cli, model_of, floats, tmp_path):
    onnx.save(model_of("(float[n, 4] a, float[n, m] b) => (y) { y = Add(a, b) }"), path := tmp_path / "two.onnx")
    np.save(a := tmp_path / "a.npy", floats(3, 4))
    for shape in ("b=3,1", "m=1"):
        done = cli("model", path, "--input", f"a={a}", "--shape", shape, "--json")
        assert done.json["inputs"]["b"]["shape"] == [3, 1]
        assert "No --input gives b" in done.stderr
    assert "input b: It is missing" in cli("model", path, "--input", f"a={a}").stderr


def test_the_table_marks_the_hosts_layers(cli, model_of, tmp_path):
    onnx.save(model_of("(float[4, 3, 3] x) => (y) { d = Det(x) y = Relu(d) }"), path := tmp_path / "det.onnx")
    assert "--host-fallback" in cli("model", path).stderr
    text = cli("model", path, "--host-fallback").stdout
    assert ["d", "Det", "on", "host"] in [line.split() for line in text.splitlines()]
    assert "The total leaves out the time of 1 layer on the host." in text
