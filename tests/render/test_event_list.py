import pytest

import emu
from emu.render.event_list import Event


def test_a_window_lists_whole_events_that_reach_into_it(two_phases):
    events = two_phases.trace.zoom(100, 400).events()
    assert list(events) == [
        Event(0, "load", "load", 0, 400, "read", 7, "x", 3500, 0x8000_0100, 0x0080_0040),
        Event(0, "dma_wait", "wait", 0, 400, "read", 7, "x"),
        Event(2, "barrier", "barrier", 100, 500, "read"),
    ]


def test_a_store_goes_from_l2_to_its_tensor(two_phases):
    wait, store = two_phases.trace.zoom(600, cores=[2]).events()
    assert (store.source, store.target, store.phase) == (0x0080_0040, 0x8000_0100, "write")
    assert (wait.state, wait.start, wait.cycles) == ("dma_wait", 600, 400)


@pytest.mark.parametrize("width", [60, 80, 120])
def test_the_table_cuts_no_number(two_phases, draw, width):
    words = draw(two_phases.trace.events(), width).split()
    assert {"Tile", "Bytes", "Start", "Cycles", "3,500", "0x80000100", "0x00800040"} <= set(words)


def test_a_limit_keeps_the_first_and_says_so(two_phases, draw):
    every, first = two_phases.trace.events(None), two_phases.trace.events(3)
    assert list(first) == every[:3]
    assert "The first 3 of 9 events" in draw(first)
    assert "The first" not in draw(every)
    with pytest.raises(emu.EmuError, match="1 or more"):
        two_phases.trace.events(0)
    with pytest.raises(emu.EmuError, match="no run 1"):
        two_phases.trace.events(run=1)
