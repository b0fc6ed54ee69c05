import json
import shlex
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pytest

import emu
from emu import cases
from emu.cases import calls, layout
from tests.cases.support import case, folder_of, tensor, write

# These operators work on the host, so that nothing is compiled for them.
USERS_FILE = """
import numpy as np
import emu

def expected(xs, factor, bias, power):
    return tuple((x * factor + (0 if bias is None else bias)) ** power for x in xs)

@emu.operator(inputs=["xs", "factor", "bias"], lists=["xs"], reference=expected)
def scale(job, xs, factor, bias=None, power=1):
    assert factor == 3
    with np.errstate(all="ignore"):
        return expected(xs, factor, bias, power)

@emu.operator(inputs=["x"], reference=lambda x: x)
def copy(job, x, flaw=None):
    print("chatter")
    y = job.output(x.shape, x.dtype)
    if flaw != "unwritten":
        y[...] = x
    if flaw == "element":
        y[1, 2] = 77
    if flaw == "raises":
        raise ValueError("oops \\x1b")
    return y
"""


@pytest.fixture
def ops(tmp_path):
    (tmp_path / "my ops.py").write_text(USERS_FILE)
    return tmp_path / "my ops.py"


@pytest.fixture
def suite(tmp_path):
    return lambda *entries: write(tmp_path / "suite.json", {"cases": list(entries)})


def one_hot(case_id, *shape, dtype="float32", **params):
    outputs = {"output": tensor(*shape, 4, dtype=dtype)}
    return case(case_id, outputs, {"depth": 4} | params, indices=tensor(*shape, dtype="int32"))


def test_an_operator_without_hooks_runs_with_lists_optional_and_constant_inputs(tmp_path, ops):
    inputs = {"xs": [tensor(2, 3), tensor(), tensor(4)], "factor": tensor()}
    params = {"factor": 3, "power": 2, "bias": "not its value"}
    path = [case(f"case{n}", params=params, **inputs, bias=bias) for n, bias in enumerate((None, tensor()))]
    folder_of(tmp_path, path, inputs=[{"name": "factor", "shape": {"constraints": ["ValueDepend"]}}])
    cases.merge(tmp_path)
    results = cases.run(cases.expand(tmp_path).file, f"{ops}:scale")
    assert (results.passed, results.failed, results.ok) == (25 + 33 + 4, 0, True)


def test_a_failure_shows_the_element_and_a_command_that_repeats_it(suite, ops, cli):
    flaws = {"a": "element", "b": "raises", "c": "unwritten", "d": None}
    file = suite(*(case(name, params={"flaw": flaw}, x=tensor(2, 3)) for name, flaw in flaws.items()))
    done = cli("cases", "run", file, "--op", f"{ops}:copy", "--chip", "mt7004", "--mask", "0x3")
    assert done.returncode == 1
    for words in ("1 passed, 3 failed", "element [1, 2] is 77.0, expected", "ValueError: oops \\x1b", "Group", "Label"):
        assert words in done.stdout
    assert "Ran 4 of 4" in done.stderr
    lines = done.stdout.splitlines()
    place = lines.index("FAILED a, mask 0x3")
    alone = cli(*shlex.split(lines[place + 2])[1:])
    assert (alone.returncode, "on MT7004: 0 passed, 1 failed" in alone.stdout) == (1, True)
    assert lines[place + 1] in alone.stdout


def test_json_and_junit(suite, ops, cli, tmp_path):
    file = suite(
        case("good", x=tensor(2)),
        case("<bad>", params={"flaw": "raises"}, x=tensor(2)),
        case("half", x=tensor(2, dtype="float16")),
    )
    for flags, failures, skipped in (((), "1", "1"), (("--strict",), "2", "0")):
        done = cli("cases", "run", file, "--op", f"{ops}:copy", "--json", "--junit", tmp_path / "out.xml", *flags)
        result, xml = json.loads(done.stdout), ElementTree.parse(tmp_path / "out.xml").find("testsuite")
        assert [result[key] for key in ("schema", "passed", "failed", "unsupported", "ok")] == [1, 1, 1, 1, False]
        assert [xml.get(key) for key in ("tests", "failures", "skipped")] == ["3", failures, skipped]
        assert "--case '<bad>'" in xml.find("testcase/failure").text
        # All that junit-10.xsd allows in these places.
        assert set(ElementTree.parse(tmp_path / "out.xml").getroot().attrib) <= {"name", "tests", "failures", "errors"}
        assert {child.tag for child in xml.iterfind("testcase/*")} <= {"failure", "skipped", "system-out"}
        assert f"cycles={result['cases'][0]['cycles']}" in xml.find("testcase/system-out").text


def test_bits_must_match_unless_there_is_a_tolerance(suite):
    def near(job, x):
        return np.nextafter(x, np.float32(9))

    file = suite(case(x=tensor(5)))
    passed = [
        cases.run(file, emu.operator(inputs=["x"], reference=np.copy, tolerance=t)(near)).ok for t in (None, 1e-6)
    ]
    assert passed == [False, True]


def test_a_kernel_fault_is_a_failure_and_check_finds_more(suite):
    @emu.kernel
    def hasty(core, x, y):
        buffer = core.alloc(x.size, np.float32)
        core.load(buffer, x, 0)
        buffer[0] += 0
        core.wait(core.store(y, 0, buffer))

    @emu.operator(inputs=["x"], reference=np.copy)
    def copy(job, x):
        job.phase(hasty, x, y := job.output(x.shape, x.dtype))
        return y

    file = suite(case("small", x=tensor(8)), case("large", x=tensor(300_000)))
    plain, checked = (cases.run(file, copy, masks=[1], check=check).cases for check in (False, True))
    assert [(c.status, "l2-overflow" in (c.reason or "")) for c in plain] == [("passed", False), ("failed", True)]
    assert ("missing-wait" in checked[0].reason, "--check" in checked[0].command) == (True, True)


@pytest.mark.parametrize(
    ("op", "entry", "words"),
    [
        ("one_hot", one_hot("c", 10**8, dtype="float16"), "does not support fp16"),
        ("one_hot", one_hot("c", 10**8, dtype="bfloat16"), "bfloat16"),
        ("one_hot", one_hot("c", 10**8, depth=1000), "of DDR"),
        ("one_hot", one_hot("c", 10**6, memory="private"), "of L2"),
        ("where", case(condition=tensor(10**8, dtype="float16")), "does not support fp16"),
        ("where", case(condition=tensor(10**6, 10**6)), "of DDR"),
    ],
)
def test_what_the_chip_cannot_hold_is_unsupported_before_any_data_is_made(op, entry, words, suite, monkeypatch):
    monkeypatch.delattr(calls, "make_values")
    results = cases.run(suite(entry), op)
    assert (results.unsupported, results.problems) == (1, ["no case ran"])
    assert words in results.cases[0].reason


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"axis": 5}, "axis is 5"),
        ({"depth": "four"}, "depth must be an integer"),
        ({"depth": -1}, "negative"),
        ({"core_mask": 0}, "selects no core"),
        ({"memory": "cache"}, "Unknown memory form"),
        ({"tiling": {"tile": 4}}, "params.tiling"),
    ],
)
def test_any_other_refusal_is_a_failure(params, words, suite):
    (outcome,) = cases.run(suite(one_hot("c", 3, **params)), "one_hot").cases
    assert outcome.status == "failed"
    assert words in outcome.reason


def test_exit_status(suite, cli):
    def status(*flags):
        return cli("cases", "run", file, "--op", "one_hot", *flags).returncode

    file = suite(one_hot("a", 9), one_hot("b", 9, dtype="float16"))
    assert [status(), status("--strict"), status("--case", "b"), status("--case", "a", "--strict")] == [0, 1, 1, 0]
    for flags in ("--case=c", "--mask=0", "--mask=1,", "--sample=0", "--max-slowdown=2%", "--chip=none", "--junit=."):
        assert status(flags) == 2
    suite()
    assert status() == 1


def test_an_unknown_label_or_a_broken_model_is_refused(suite, tmp_path):
    entry = one_hot("c", 3)
    write(tmp_path / layout.MODEL_FILE, {})
    with pytest.raises(emu.EmuError, match="inputs is missing"):
        cases.run(suite(entry), "one_hot")
    entry["tensors"]["inputs"]["indices"]["_data_range"] = "odd"
    with pytest.raises(emu.EmuError, match="case c: tensors.inputs.indices._data_range"):
        cases.run(suite(entry), "one_hot")


def test_masks(suite):
    file = suite(one_hot("any", 9), one_hot("own", 9, core_mask="0x5"), one_hot("private", 9, memory="private"))
    results = cases.run(file, "one_hot", "MT7004", masks=[0xC, 0xFF, None])
    ran = [(outcome.id, outcome.core_mask) for outcome in results.cases if outcome.status == "passed"]
    assert ran == [("any", 0xC), ("any", 0xF), ("own", 0x5), ("private", 0x4), ("private", 0x1)]
    assert "clipped" in results.warnings[0]


def test_a_sample_is_seeded_and_an_executor_changes_nothing(suite):
    file = suite(*(one_hot(f"c{n}", 50 * n) for n in range(12)))
    with ThreadPoolExecutor(2) as pool:
        threaded = cases.run(file, "one_hot", sample=5, executor=pool)
    assert threaded.to_dict() == cases.run(file, "one_hot", sample=5).to_dict()
    assert threaded.passed == 5
    assert threaded.cases != cases.run(file, "one_hot", sample=5, seed=1).cases


def test_a_baseline_holds_each_case_to_its_cycles(suite, cli, tmp_path):
    command = "cases", "run", suite(one_hot("a", 900), one_hot("b", 9)), "--op", "one_hot"
    result, saved = cli(*command, "--json").json, tmp_path / "base.json"
    assert cli(*command, "--baseline", write(saved, result)).returncode == 0

    cycles = result["cases"][0]["cycles"]
    least = -(-cycles * 100 // 102)
    for before, status in ((least, 0), (least - 1, 1)):
        result["cases"][0]["cycles"] = before
        done = cli(*command, "--baseline", write(saved, result), "--max-slowdown", "2%")
        assert (done.returncode, "SLOWER a" in done.stdout, "SLOWER b" in done.stdout) == (status, bool(status), False)

    assert (
        "no cycles for 1" in cli(*command, "--baseline", write(saved, result | {"cases": result["cases"][1:]})).stderr
    )
    for content, flags, words in (
        (result, ("--max-slowdown", "2"), "percentage"),
        (result, ("--mask", "1"), "nothing to compare"),
        (result | {"schema": 2}, (), "Upgrade emu"),
        (result | {"cases": [{}]}, (), "cases[0].id is missing"),
        ({"cases": []}, (), "not a result"),
    ):
        refused = cli(*command, "--baseline", write(saved, content), *flags)
        assert (refused.returncode, words in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("typo", "meant", "value"),
    [
        ("Axis", "axis", -1),
        ("core_msk", "core_mask", 1),
        ("mask", "core_mask", 1),
        ("neg_index", "support_neg_index", 1),
        ("of", "off", 0),
    ],
)
def test_a_misspelt_parameter_fails_and_its_twin_passes(typo, meant, value, suite):
    entries = (one_hot(key, 3, **{key: value}) for key in (typo, meant, f"_{typo}"))
    results = cases.run(suite(*entries), "one_hot")
    assert [outcome.status for outcome in results.cases] == ["failed", "passed", "passed"]
    assert f"params.{typo} is not used. Write {meant}," in results.cases[0].reason
    assert results.warnings == []


def test_a_key_that_only_a_hook_reads_is_known_and_a_stranger_gets_a_warning(suite):
    keys = "densty", "buffers", "density", "length", "colour"
    results = cases.run(suite(*(case(key, params={key: 1}, condition=tensor(0)) for key in keys)), "where")
    assert [outcome.status for outcome in results.cases] == ["failed", "failed", "passed", "passed", "passed"]
    assert "tiling.buffers" in results.cases[1].reason
    (warning,) = results.warnings
    assert "does not use params.colour." in warning


def test_a_declared_output_must_be_the_results(suite, ops):
    declared = {
        "right": tensor(2, 3),
        "shape": tensor(3, 2),
        "larger": tensor(2, 4),
        "dtype": tensor(2, 3, dtype="int32"),
        "twice": [tensor(2, 3)] * 2,
    }
    entries = [case(name, {"y": entry}, x=tensor(2, 3)) for name, entry in declared.items()]
    right, *wrong = cases.run(suite(*entries), f"{ops}:copy").cases
    assert right.status == "passed"
    assert all(outcome.status == "failed" and "tensors.outputs.y is declared" in outcome.reason for outcome in wrong)


def test_an_output_that_varies_must_lie_within_its_declared_shape(suite):
    shapes = (6, 2), (9, 2), (5, 2), (12,)
    outputs = ({"output": tensor(*shape, dtype="int64")} for shape in shapes)
    entries = (case(f"c{n}", given, {"density": 1}, condition=tensor(2, 3)) for n, given in enumerate(outputs))
    assert [c.status for c in cases.run(suite(*entries), "where").cases] == ["passed", "passed", "failed", "failed"]
