import json
import shutil

import pytest

from emu import EmuError, cases
from emu.cases import layout
from emu.cases.layout import input_shapes
from tests.cases.support import by_id, case, folder_of, read, tensor, write


def variants(folder, **options):
    merged = cases.merge(folder, **options)
    return {name: entry for name, entry in by_id(merged.file).items() if name in merged.added}


@pytest.mark.parametrize("example", ["one_hot", "list_divide"])
def test_the_worked_examples(example, shared_data, tmp_path, cli):
    source = shared_data / "cases" / example
    for file in source.glob("S*.json"):
        shutil.copyfile(file, tmp_path / file.name)
    for step, name, expected in (("merge", layout.LOW_FILE, "low"), ("expand", layout.HIGH_FILE, "high")):
        assert cli("cases", step, tmp_path).returncode == 0
        assert read(tmp_path / name) == read(source / f"expected_{expected}.json")


def test_new_processes_write_the_same_bytes_without_numba(tmp_path, shell):
    shapes = {name: tensor(2, 3) for name in "abcd"}
    folder_of(tmp_path, [case(f"case{n}", params={"b_shape": [2, 3], "a_shape": [2, 3]}, **shapes) for n in range(9)])
    script = "import sys, emu.cases as c; c.merge('.'); c.expand('.'); assert 'numba' not in sys.modules"
    written = []
    for seed in "12":
        assert shell("-c", script, env={"PYTHONHASHSEED": seed}).returncode == 0
        written.append([(tmp_path / name).read_bytes() for name in (layout.LOW_FILE, layout.HIGH_FILE)])
    assert written[0] == written[1]


def test_the_size_filter_keeps_exactly_the_limit_and_says_what_it_dropped(tmp_path, cli):
    at_limit, over = tensor(10_000, 10_000), tensor(100_000_001)
    path = [case("case00003", x=[at_limit, at_limit], outputs={"y": over}), case("case00009", x=[tensor(1), over])]
    folder_of(tmp_path, path, [case("network00000", x=over, params={"_group": "network"})])
    said = cli("cases", "merge", tmp_path).stdout
    assert list(by_id(tmp_path / layout.LOW_FILE))[:2] == ["case00003", "case00004_x_first_empty"]
    for words in ("Kept 1 path and 0 network", "Dropped 2", "case00009: x of", "network00000: x of", "Added 4"):
        assert words in said


def test_the_seed_picks_the_template(tmp_path):
    folder_of(tmp_path, [case(f"case{n:05d}", x=tensor(n + 1)) for n in range(10)])
    assert [cases.merge(tmp_path, *seed).template for seed in ((), (0,))] == ["case00001", "case00006"]


def test_single_tensors_with_links_and_constants(tmp_path):
    inputs = [
        {"name": "z", "shape": {"sync_with": "y"}},
        {"name": "y", "shape": {"sync_with": "x"}},
        {"name": "x"},
        {"name": "w", "dtype": {"sync_with": "x"}, "rank": {"sync_with": "x"}},
        {"name": "axes", "shape": {"constraints": [3, "it is ValueDepend"]}},
    ]
    outputs = [{"name": "out", "shape": {"rule": "same_as_input:z"}}, {"name": "n", "shape": {"rule": "fixed"}}]
    template = case(
        outputs={"out": tensor(2, 3), "n": tensor(1)},
        params={"z_shape": [2, 3], "w_shape": [4], "axes": [0]},
        **dict.fromkeys("zyx", tensor(2, 3)) | {"w": tensor(4), "axes": tensor(1), "s": tensor(), "gone": None},
    )
    made = variants(folder_of(tmp_path, [template], inputs=inputs, outputs=outputs))
    expected = {
        "case00001_x_dim0_empty": ("x_empty", [0, 3], [4]),
        "case00002_x_dim1_empty": ("x_empty", [2, 0], [4]),
        "case00003_w_dim0_empty": ("w_empty", [2, 3], [0]),
        "case00004_all_dims_empty": ("all_empty", [0, 0], [0]),
    }
    assert list(made) == list(expected)
    for name, (group, x, w) in expected.items():
        assert input_shapes(made[name]) == {"x": x, "y": x, "z": x, "w": w, "axes": [1], "s": [], "gone": None}
        assert made[name]["params"] == {"_group": group, "z_shape": x, "w_shape": w, "axes": [0]}
        assert [output["shape"] for output in made[name]["tensors"]["outputs"].values()] == [x, [1]]
    assert cases.merge(tmp_path).warnings == []


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        (tensor(5), {"x_dim0": [0], "all_dims": [0]}),
        (tensor(0, 0, 2), {"x_dim0": [0, 0, 2], "x_dim2": [0, 0, 0], "all_dims": [0, 0, 0]}),
        ([tensor(), tensor(5)], {"x_first": [[], [0]], "x_all": [[], [0]]}),
        ([tensor(2), tensor(3)], {"x_first": [[0], [3]], "x_middle": [[2], [0]], "x_all": [[0], [0]]}),
        ([tensor(1, 4, 4)], {"x_first": [[0, 0, 0]], "x_partial": [[1, 0, 4]], "x_all": [[0, 0, 0]]}),
    ],
)
def test_repeated_variants_are_dropped_but_for_the_catch_alls(x, expected, tmp_path):
    made = variants(folder_of(tmp_path, [case(x=x)]))
    numbered = {f"case{n:05d}_{name}_empty": shapes for n, (name, shapes) in enumerate(expected.items(), 1)}
    assert {name: input_shapes(entry)["x"] for name, entry in made.items()} == numbered


def test_a_linked_list_changes_at_the_same_position_and_dimension(tmp_path):
    template = case(x=[tensor(2), tensor(3, 9)], y=[tensor(7), tensor(8, 1)])
    made = variants(folder_of(tmp_path, [template], inputs=[{"name": "x"}, {"name": "y", "shape": {"sync_with": "x"}}]))
    assert input_shapes(made["case00003_x_partial_empty"]) == {"x": [[2], [3, 0]], "y": [[7], [8, 0]]}


def test_a_known_operator_works_out_derived_shapes_and_restated_parameters(tmp_path):
    template = case(condition=tensor(2, 3), outputs={"output": tensor(6, 2)}, params={"length": 6})
    outputs = [{"name": "output", "shape": {"rule": "derived", "expr": "1 / 0"}}]
    for op_name, op, shape, length in (("Where", None, [0, 2], 0), ("x", "where", [0, 2], 0), ("x", None, [6, 2], 6)):
        merged = cases.merge(folder_of(tmp_path, [template], inputs=[], outputs=outputs, op_name=op_name), op=op)
        first = by_id(merged.file)[merged.added[0]]
        assert (first["tensors"]["outputs"]["output"]["shape"], first["params"]["length"]) == (shape, length)
        assert ["derived output output" in warning for warning in merged.warnings] == [True] * bool(length)


def test_an_output_that_the_operator_cannot_work_out_is_left_with_a_warning(tmp_path):
    template = case(indices=tensor(2), outputs={"output": tensor(2, 4)}, params={"depth": None})
    (warning,) = cases.merge(folder_of(tmp_path, [template]), op="one_hot").warnings
    assert "template case00000" in warning
    assert "depth must be an integer" in warning


@pytest.mark.parametrize(("path", "words"), [([], "No path case"), ([case(x=tensor())], "no empty variant")])
def test_having_no_variants_is_a_warning(path, words, tmp_path):
    merged = cases.merge(folder_of(tmp_path, path))
    assert (merged.added, len(read(merged.file)["cases"])) == ([], len(path))
    assert words in merged.warnings[0]


def test_what_editors_and_other_tools_leave_is_fine(tmp_path, cli):
    entry = case("smoke-α", x=tensor(2)) | {"note": "示例 \ud800", "_data_range": "zero"}
    entry["tensors"]["inputs"]["x"]["format"] = "ND"
    text = json.dumps({"tool": [1], "cases": [entry], "after": None}, indent=1).replace("\\u793a", "示")
    (tmp_path / layout.PATH_FILE).write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    merged = cli("cases", "merge", tmp_path)
    assert (merged.returncode, "network.json is missing" in merged.stderr) == (0, True)
    high = cases.expand(tmp_path).file
    for file in (tmp_path / layout.LOW_FILE, high):
        suite = read(file)
        first = suite["cases"][0]
        assert "示例" in file.read_text(encoding="utf-8")
        assert (suite["tool"], suite["after"], first["note"], "_data_range" in first) == (
            [1],
            None,
            entry["note"],
            False,
        )
        assert first["tensors"]["inputs"]["x"]["format"] == "ND"
    assert "case00000_x_dim0_empty" in by_id(high)
    assert len(high.read_text(encoding="utf-8").splitlines()) == 1


def test_the_low_suite_is_indented_with_each_tensor_on_one_line(tmp_path):
    folder_of(tmp_path, [case(params={"p": [1, {}], "shape": {"shape": []}}, x=[tensor(2, 3)], y=tensor(), z=None)])
    text = cases.merge(tmp_path).file.read_text()
    suite, lines = json.loads(text), {}

    def stand_in(entry):
        lines[f'"@{len(lines)}"'] = json.dumps(entry)
        return f"@{len(lines) - 1}"

    for entry in suite["cases"]:
        entry["tensors"]["inputs"] = {k: layout.each(v, stand_in) for k, v in layout.inputs_of(entry).items()}
    expected = json.dumps(suite, indent=2) + "\n"
    for mark, line in lines.items():
        expected = expected.replace(mark, line)
    assert text == expected


def suite_with(x):
    return {"cases": [case("case00007") | {"tensors": {"inputs": {"x": x}, "outputs": {}}}]}


def model_with(*inputs, outputs=()):
    return {"inputs": list(inputs), "outputs": list(outputs)}


def link(name, leader):
    return {"name": name, "shape": {"sync_with": leader}}


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        (layout.PATH_FILE, '{"cases": [', ["line 1", "not valid JSON"]),
        (layout.PATH_FILE, {}, ["cases is missing"]),
        (layout.PATH_FILE, 7, ["must be an object"]),
        (layout.PATH_FILE, [{"id": "case00000", "inputs": []}], ["later CANN format"]),
        (layout.PATH_FILE, {"cases": [{"params": {}}]}, ["cases[0]", "id is missing"]),
        (layout.PATH_FILE, {"cases": [{"id": "case00007", "params": {}}]}, ["case00007", "tensors is missing"]),
        (layout.PATH_FILE, suite_with({"shape": [1]}), ["case00007", "tensors.inputs.x.dtype is missing"]),
        (layout.PATH_FILE, suite_with({"shape": [1, -2], "dtype": "a"}), ["case00007", "x.shape[1] is -2"]),
        (layout.PATH_FILE, suite_with([{"shape": [1.5], "dtype": "a"}]), ["case00007", "x[0].shape[0] is 1.5"]),
        (layout.PATH_FILE, suite_with({"shape": [True], "dtype": "a"}), ["case00007", "shape[0] is true"]),
        (layout.PATH_FILE, suite_with([None]), ["case00007", "x[0] is null"]),
        (layout.PATH_FILE, {"cases": [case(), case()]}, ["case00000", "id is a duplicate"]),
        (layout.NETWORK_FILE, {"cases": [case()]}, ["case00000", "id is a duplicate"]),
        (layout.MODEL_FILE, {"inputs": []}, ["outputs is missing"]),
        (layout.MODEL_FILE, model_with({}), ["inputs[0]", "name is missing"]),
        (layout.MODEL_FILE, model_with({"name": "x"}, {"name": "x"}), ["input x", "duplicate"]),
        (layout.MODEL_FILE, model_with({"name": "x", "value_domain": {"type": "odd"}}), ["input x", 'type is "odd"']),
        (layout.MODEL_FILE, model_with({"name": "x", "value_domain": {"type": "range", "min": 2, "max": 1}}), ["min"]),
        (layout.MODEL_FILE, model_with(link("x", "nope")), ["input x", "sync_with names 'nope'"]),
        (layout.MODEL_FILE, model_with(link("x", "x")), ["sync_with is cyclic: x -> x"]),
        (layout.MODEL_FILE, model_with(link("w", "x"), link("x", "y"), link("y", "x")), ["cyclic: w -> x -> y -> x"]),
        (layout.MODEL_FILE, model_with(outputs=[{"name": "y", "shape": {"rule": "same_as_input:q"}}]), ["y", "'q'"]),
        (layout.MODEL_FILE, model_with(outputs=[{"name": "y", "shape": {"rule": "guess"}}]), ["y", "shape.rule"]),
    ],
)
def test_a_bad_file_is_refused_by_place_and_leaves_the_low_suite_whole(name, content, words, tmp_path, cli):
    low = cases.merge(folder_of(tmp_path, [case(x=tensor(2))])).file
    before = low.read_bytes()
    (tmp_path / name).write_text(content) if isinstance(content, str) else write(tmp_path / name, content)
    refused = cli("cases", "merge", tmp_path)
    assert refused.returncode == 2
    assert [word for word in (name, *words) if word not in refused.stderr] == []
    assert low.read_bytes() == before


def test_a_missing_path_file_is_refused(tmp_path):
    with pytest.raises(EmuError, match=layout.PATH_FILE):
        cases.merge(tmp_path / "nowhere")
