"""A tuning's verdict, for the terminal."""

from __future__ import annotations

from typing import Any

from rich.console import Group
from rich.text import Text

from emu.explore.tune import TIE, End, Tuning
from emu.render.tables import add_row, new_facts
from emu.render.text import tiling_words, warning_lines
from emu.values.units import format_seconds, size_flag


def verdict(tuning: Tuning) -> Group:
    best, default, fewest = tuning.best, tuning.default, tuning.fewest_cores
    grid = new_facts()
    add_row(grid, "Best", Text(_described(best.tiling), "bold"))
    if tuning.knobs:
        add_row(grid, "Knobs", Text(", ".join(f"{name} {value}" for name, value in tuning.knobs.items()), "bold"))
    add_row(grid, "Cycles", f"{best.cycles:,} = {format_seconds(best.seconds)}, {best.bound}-bound")
    if default and (default.tiling, default.parameters) == (best.tiling, best.parameters):
        add_row(grid, "Gain", "None: this is the default.")
    elif default:
        over = f"over the default's {default.cycles:,} cycles, with\n{_described(default.tiling)}"
        add_row(grid, "Gain", f"{tuning.gain:.3f}x {over}")
    else:
        add_row(grid, "Gain", "The default tiling is refused.")
    if TIE * (quickest := tuning.tried[0]).cycles < best.cycles:
        doubt = f"{quickest.cycles:,} cycles, but it may lose too much at an end of the figures' ranges:"
        add_row(grid, "Passed over", f"{doubt}\n{tuning.operator.flags_of(quickest)}")
    if tuning.floor_ratio:
        add_row(grid, "Floor", f"{tuning.floor_ratio - 1:.1%} above the floor of {best.floor_cycles:,} cycles")
    if len(fewest.cores) < len(best.cores):
        change = fewest.cycles / best.cycles - 1 if best.cycles else 0
        within = f"{len(fewest.cores)} of {len(best.cores)} take {fewest.cycles:,} cycles ({change:+.1%}), with"
        add_row(grid, "Fewest cores", f"{within} mask {fewest.core_mask:#x} and\n{_described(fewest.tiling)}")
    else:
        add_row(grid, "Fewest cores", f"{len(best.cores)}: no fewer come within 5%")
    add_row(grid, "Best figures", _outcome(tuning.low))
    add_row(grid, "Worst figures", _outcome(tuning.high))
    title = Text.assemble((f"{best.op} {best.dtype} on {best.chip}", "bold"), f", mask {best.core_mask:#x}")
    return Group(
        title + Text(f", {best.memory} memory: {len(tuning.tried)} tried"),
        grid,
        Text("\nThe last two rows put all the chip's uncertain figures at one end of their ranges.", "dim"),
        Text("The best tiling's output matches the reference. Cycles are estimates.", "dim"),
        *warning_lines(best.warnings),
    )


def _described(tiling: dict[str, Any] | None) -> str:
    if tiling is None:
        return "no tiling, since the operator takes none"
    return tiling_words(tiling, f"tile {size_flag(tiling['tile_bytes'])}")


def _outcome(end: End) -> str:
    if end.cycles == end.winner_cycles:
        return f"still wins, at {end.cycles:,} cycles"
    behind = f"{end.cycles / max(end.winner_cycles, 1) - 1:.1%}"
    if end.wins:
        return f"ties: at {end.cycles:,} cycles, within {behind} of the winner"
    return f"loses: at {end.cycles:,} cycles, {behind} slower than\n{_described(end.winner)}"
