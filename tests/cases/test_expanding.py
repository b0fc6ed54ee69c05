import pytest

from emu import EmuError, cases
from emu.cases import layout
from emu.cases.labels import LABELS
from tests.cases.support import by_id, case, folder_of, tensor, write


def expanded(folder, *low):
    write(folder / layout.LOW_FILE, {"cases": list(low)})
    return by_id(cases.expand(folder).file)


@pytest.mark.parametrize(
    ("domain", "allowed"),
    [
        (None, " ".join(LABELS)),
        ({"type": "positive"}, "extreme tiny_pos all_ones with_inf"),
        ({"type": "non_negative"}, "zero extreme tiny_pos all_ones with_inf"),
        ({"type": "non_zero"}, "extreme negative tiny_pos all_ones with_inf"),
        ({"type": "range"}, "zero negative tiny_pos all_ones near_zero"),
        ({"type": "range", "min": 0, "max": 1}, "zero tiny_pos all_ones near_zero"),
        ({"type": "range", "min": 2, "max": None}, "tiny_pos near_zero"),
        ({"type": "range", "max": -1}, "negative near_zero"),
        ({"type": "range", "min": -1, "max": 1e-7}, "zero negative tiny_pos near_zero"),
    ],
)
def test_a_domain_allows_its_labels(domain, allowed, tmp_path):
    cases.merge(folder_of(tmp_path, [case("c", x=tensor())], inputs=[{"name": "x", "value_domain": domain}]))
    labels = allowed.split()
    expected = ["c_all_normal", *(f"c_all_{label}" for label in sorted(labels)), *(f"c_x_{label}" for label in labels)]
    assert list(by_id(cases.expand(tmp_path).file)) == expected


def test_each_case_goes_by_its_own_inputs(tmp_path):
    high = expanded(tmp_path, case("a", x=tensor(1), y=None), case("b", x=tensor(1), y=[tensor(1), tensor(2)]))
    assert [sum(name.startswith(start) for name in high) for start in ("a_", "a_y", "b_", "b_y")] == [17, 0, 25, 8]
    inputs = high["b_y_zero"]["tensors"]["inputs"]
    assert [t["_data_range"] for t in (inputs["x"], *inputs["y"])] == ["normal", "zero", "zero"]


def test_empty_cases_are_known_by_their_ids_and_come_between(tmp_path):
    empty = case("n_empty", params={"_group": "network"}, x=tensor(3))
    network, path = (
        case("n", params={"_group": "network"}, x=tensor(1)),
        case("p", params={"_group": "x_empty"}, x=tensor(0)),
    )
    high = expanded(tmp_path, network, empty, path)
    assert list(high)[16:19] == ["p_x_with_nan", "n_empty", "n_all_normal"]
    assert high["n_empty"] == empty


def test_a_failure_while_writing_leaves_the_earlier_suite_whole(tmp_path):
    before = expanded(tmp_path, case(x=tensor(1)))
    with pytest.raises(EmuError, match="case00000_x_near_zero, a duplicate"):
        expanded(tmp_path, case(x=tensor(1), x_near=tensor(1)))
    assert by_id(tmp_path / layout.HIGH_FILE) == before
    assert len(list(tmp_path.iterdir())) == 2


def test_the_command_asks_for_merge_first_and_then_says_what_it_did(tmp_path, cli):
    assert "emu cases merge" in cli("cases", "expand", tmp_path).stderr
    cases.merge(folder_of(tmp_path, [case(x=tensor(2))], inputs=[{"name": "x", "value_domain": {"type": "positive"}}]))
    said = cli("cases", "expand", tmp_path).stdout
    for words in ("1 path case into 9", "Kept 2 empty", "Dropped 4 labels", "Added 8", "Wrote 11"):
        assert words in said
