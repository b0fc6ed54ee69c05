"""What stands in a model's way is named, all at once, before anything runs."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

import emu
from emu.errors import Unsupported

IDENTITY = "(float[4] x) => (float[4] y) { y = Identity(w) }"


def refusal(device, model, inputs=None, **options):
    def progress(what, *_):
        pytest.fail(f"{what} began")

    with pytest.raises(emu.EmuError) as raised:
        emu.run_model(device, model, inputs, progress=progress, **options)
    return raised.value


def test_nodes_attributes_dtypes_and_inputs_are_listed_together(mt, model_of, floats):
    model = model_of(
        """(float[1, 2, 4, 4] x, double[3] wide, float[3] absent, float[3] bent) => (a, b, c, d, e, f, g) {
            a = Hardmax(x)
            b = Hardmax(a)
            c = mine.Mystery(x)
            d = BatchNormalization<training_mode = 1>(x, s, s, s, s)
            e = Neg(wide)
            f = Add(absent, bent)
            g = Relu(x)
        }""",
        s=np.ones(2, np.float32),
    )
    model.graph.node[3].output.extend(["mean", "variance"])
    inputs = {"x": floats(1, 2, 4, 4), "wide": np.ones(3), "bent": floats(4), "extra": floats(1)}
    _, *listed, advice = str(refusal(mt, model, inputs)).splitlines()
    lines = dict(line.strip().split(": ", 1) for line in listed)
    assert "--host-fallback" in advice
    expected = {
        "input absent": "It is missing. Give it as fp32 of the shape (3)",
        "input bent": "Its shape is (4,)",
        "input extra": "no such input",
        "Hardmax (2 nodes, such as a)": "No operator serves it",
        "mine.Mystery c": "No operator serves it",
        "BatchNormalization d": "training_mode",
        "Neg e": "MT7004 does not support fp64",
    }
    assert lines.keys() == expected.keys()
    assert [name for name, words in expected.items() if words not in lines[name]] == []


def test_a_valid_model_that_the_chip_cannot_run_is_unsupported_and_an_invalid_one_is_not(mt, model_of, floats):
    wide = refusal(mt, model_of("(double[2] x) => (y) { y = Neg(x) }"), {"x": np.ones(2)})
    invalid = refusal(mt, model_of("(float[2] x) => (y) { y = Add(x, w) }", w=floats(3)), {"x": floats(2)})
    assert isinstance(wide, Unsupported)
    assert not isinstance(invalid, Unsupported)
    assert "Add y: It is not valid ONNX for inputs of the shapes (2,), (3,)" in str(invalid)


def test_an_input_of_another_dtype(dev, dense):
    assert "It is fp64, and the model takes fp32" in str(refusal(dev, dense[0], {"x": dense[1].astype(float)}))


@pytest.mark.parametrize("where", ["input", "weight"])
def test_int64_that_does_not_fit(dev, model_of, where):
    small, large = np.array([1, 2]), np.array([1, 2**31])
    x, w = (large, small) if where == "input" else (small, large)
    error = refusal(dev, model_of("(int64[2] x) => (y) { y = Add(x, w) }", w=w), {"x": x})
    assert f"Add y: {'x' if where == 'input' else 'w'} holds 2147483648, which int32 cannot" in str(error)


@pytest.mark.parametrize(("opset", "words"), [(6, "form of opset 6"), (999, "newest known")])
def test_opsets_too_old_and_too_new(dev, model_of, floats, opset, words):
    assert words in str(refusal(dev, model_of("(float[2] x) => (y) { y = Add(x, x) }", opset), {"x": floats(2)}))


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: b"", lambda data: b"a text\n"])
def test_a_damaged_file(dev, dense, tmp_path, damage):
    (path := tmp_path / "net.onnx").write_bytes(damage(dense[0].SerializeToString()))
    assert "net.onnx is damaged" in str(refusal(dev, path))


@pytest.fixture
def with_data_at(model_of, floats, tmp_path):
    """Saves a model in a folder of its own, with its weight at a location relative to that."""

    def save(location):
        model, folder = model_of(IDENTITY, w=floats(4)), tmp_path / "model"
        folder.mkdir()
        (weight,) = model.graph.initializer
        (folder / location).write_bytes(weight.raw_data)
        onnx.external_data_helper.set_external_data(weight, location)
        weight.ClearField("raw_data")
        (folder / "net.onnx").write_bytes(model.SerializeToString())
        return folder / "net.onnx"

    return save


def test_external_data_beside_the_model_is_read(dev, with_data_at, floats):
    np.testing.assert_array_equal(emu.run_model(dev, with_data_at("w.bin"), {"x": floats(4)}).output["y"], floats(4))


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_external_data_outside_its_folder_is_not(dev, with_data_at, floats, tmp_path, way):
    if way == "link":
        path = with_data_at("w.bin")
        (path.parent / "w.bin").rename(tmp_path / "w.bin")
        (path.parent / "w.bin").symlink_to(tmp_path / "w.bin")
    else:
        path = with_data_at("../w.bin" if way == "relative" else str(tmp_path / "w.bin"))
    assert "lies outside the model's folder" in str(refusal(dev, path, {"x": floats(4)}))


def test_external_data_that_is_cut_short_or_gone(dev, with_data_at, floats):
    path = with_data_at("w.bin")
    (path.parent / "w.bin").write_bytes(b"12345")
    assert "tensor w: Its data is damaged" in str(refusal(dev, path, {"x": floats(4)}))
    (path.parent / "w.bin").unlink()
    assert "is missing" in str(refusal(dev, path, {"x": floats(4)}))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("(float[512, 1024] x) => (y) { y = Relu(x) }", "model net: Its weights and inputs need"),
        ("(float[512, 1] x) => (y) { t = Transpose(x) y = Add(x, t) }", "Add y: "),
    ],
)
def test_a_model_too_large_for_ddr(dev, model_of, text, words):
    small_ddr = emu.Device(dev.chip.with_figures({"ddr.bytes": replace(dev.chip.figures["ddr.bytes"], value=2**20)}))
    model = model_of(text)
    shape = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
    error = str(refusal(small_ddr, model, {"x": np.zeros(shape, np.float32)}))
    assert words in error
    assert "DDR" in error


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"dtype": "int8"}, "not quantised"),
        ({"tiling": emu.Tiling(algorithm="one_pass")}, "has the algorithm 'one_pass'"),
        ({"tiling": 65536}, "emu.Tiling"),
        ({"output_region": "l2"}, "ddr or smc"),
        ({"operators": ["fir"]}, "declares no ONNX operator"),
    ],
)
def test_options(dev, dense, options, words):
    assert words in str(refusal(dev, dense[0], {"x": dense[1]}, **options))


def test_external_tensors_without_a_length_share_a_file(dev, model_of, floats, tmp_path):
    model = model_of("(float[4] x) => (y, z) { y = Identity(v) z = Identity(w) }", v=floats(4), w=floats(2, 3))
    (tmp_path / "all.bin").write_bytes(floats(4).tobytes() + floats(2, 3).tobytes() + bytes(40))
    for weight, offset in zip(model.graph.initializer, (0, 16), strict=True):
        onnx.external_data_helper.set_external_data(weight, "all.bin", offset)
        weight.ClearField("raw_data")
    (tmp_path / "net.onnx").write_bytes(model.SerializeToString())
    y, z = emu.run_model(dev, tmp_path / "net.onnx", {"x": floats(4)}).output.values()
    assert (y.tolist(), z.tolist()) == (floats(4).tolist(), floats(2, 3).tolist())


def test_a_refusal_stays_short_however_many_nodes_it_is_for(dev, model_of, floats):
    nodes = " ".join(f"t{i + 1} = Hardmax(t{i})" for i in range(500))
    text = str(refusal(dev, model_of(f"(float[4] t0) => (t500) {{ {nodes} }}"), {"t0": floats(4)}))
    assert "Hardmax (500 nodes, such as t1)" in text
    assert len(text) < 300


@pytest.mark.parametrize(
    "after",
    [
        "s = Shape(p) t = Slice(s, zero, one) y = Sub(t, one)",
        "s = Shape(p) t = Div(one, s) y = Reshape(x, s)",
        "n = Cast<to = 7>(p) y = Reshape(x, n)",
        "t = Transpose(p) u = Relu(t) y = MatMul(u, p)",
    ],
)
def test_an_unsupported_node_is_not_blamed_on_those_after_it(dev, model_of, floats, after):
    source = "p = Det(x)" if "Cast" in after else "n = NonZero(x) f = Cast<to = 1>(n) p = Hardmax(f)"
    model = model_of(f"(float[2, 3, 3] x) => (y) {{ {source} {after} }}", zero=[0], one=[1])
    _, line, _ = str(refusal(dev, model, {"x": floats(2, 3, 3)})).splitlines()
    assert line.endswith(" p: No operator serves it.")
