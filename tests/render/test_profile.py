"""The profile's listing keeps each source line on one line of the terminal."""

import io

import pytest
from rich.console import Console

from emu.render.profile import Profile
from emu.timing.profile import Line

SHORT = "y[i] = x[i];"
FITS_WITHOUT_BARS = "y[i] = " + " + ".join(["x[i]"] * 9) + ";"
LONG = "y[i] = " + " + ".join(["x[i]"] * 16) + ";"


def listing(tmp_path, costly, neighbour, width=100, encoding="utf-8"):
    """The rows of the table for a file of two lines, of which the first takes all the cycles."""
    (source := tmp_path / "loop.c").write_text(f"{costly}\n{neighbour}\n")
    console = Console(file=io.TextIOWrapper(io.BytesIO(), encoding), width=width, record=True)
    console.print(Profile([Line(str(source), 1, 1000, "memory")]))
    return [row.rstrip() for row in console.export_text().rpartition("---\n")[2].splitlines()]


def test_a_long_neighbour_is_cut_and_the_bar_stays(tmp_path):
    costly, neighbour = listing(tmp_path, SHORT, LONG)
    assert costly == f" 1,000  100.0%  ██████████  memory     1  {SHORT}"
    assert (len(neighbour), neighbour[-1]) == (100, "…")


def test_the_bar_gives_way_to_a_costly_line(tmp_path):
    costly, _ = listing(tmp_path, FITS_WITHOUT_BARS, SHORT)
    assert costly == f" 1,000  100.0%  memory     1  {FITS_WITHOUT_BARS}"


@pytest.mark.parametrize("width", [60, 80, 100])
@pytest.mark.parametrize(("encoding", "mark"), [("utf-8", "…"), ("ascii", "...")])
def test_a_line_that_cannot_fit_is_cut_and_its_figures_are_whole(tmp_path, width, encoding, mark):
    costly, _ = listing(tmp_path, LONG, SHORT, width, encoding)
    assert costly == f" 1,000  100.0%  memory     1  {LONG}"[: width - len(mark)] + mark
