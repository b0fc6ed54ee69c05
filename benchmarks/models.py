"""ONNX's node tests, whole networks against ONNX Runtime, their cycles, and ResNet-50's time and memory.

python -m benchmarks.models [nodes] [networks] [speed] [memory]
python -m benchmarks.models FOLDER [exported] [quantised] [tuned] [warm]    after python -m benchmarks.exports FOLDER
"""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import onnx

import emu
from benchmarks import networks
from benchmarks.harness import host, race, seconds, table, verdict

CHIPS = ("FT78NE", "MT7004")
MIB = 2**20
MOST_CYCLES = {"mobilenet_v2": 0.70 * 17.2e6, "dinov2": 0.88 * 177e6, "resnet18": 48.5e6}
MOST_TUNED_CYCLES, MOST_TUNING_SECONDS = 0.93 * 48.5e6, 180

_MEASURED = """
import atexit, re, sys
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr))
from emu.cli import app
app(sys.argv[1:])
"""


def nodes() -> None:
    device, counts = emu.Device("FT78NE", poison=True), Counter[str]()
    for case in networks.node_cases(device.chip):
        outcome, reason = networks.outcome_of(device, case)
        counts[outcome] += 1
        if reason:
            print(f"{outcome}  {case.name}: {reason}", flush=True)
    total = counts.total()
    measured = f"{counts['passed']} of {total} passed, {counts['refused']} refused, {counts['wrong']} wrong"
    met = not counts["wrong"] and counts["passed"] >= 0.9 * total
    verdict(f"node tests of onnx {onnx.__version__}", measured, "none wrong, 90% passed", met)


def whole_networks() -> None:
    rows, worst = (
        [("Model", "Nodes", "Layers", *(f"{chip}, {what}" for chip in CHIPS for what in ("ms", "error")))],
        0.0,
    )
    for name in (*networks.LIGHT_MODELS, "MiniLM"):
        model, inputs = networks.minilm() if name == "MiniLM" else networks.light_model(name)
        expected, cells = networks.by_runtime(model, inputs), []
        for chip in CHIPS:
            run = emu.run_model(emu.Device(chip), model, inputs)
            error = networks.error_of(run.output, expected)
            worst = float(np.maximum(worst, error))
            cells += f"{run.report.seconds * 1e3:,.1f}", f"{error:.0e}"
        rows.append((name, *(f"{run.report.model[key]:,}" for key in ("nodes", "layers")), *cells))
    table(*rows)
    verdict("largest error against ONNX Runtime", f"{worst:.1e}", "1e-3", worst <= 1e-3)


def _inputs_of(path: Path) -> dict:
    return dict(np.load(path.with_name(f"{path.stem.rpartition('_')[0]}.npz")))


def exported(folder: Path) -> None:
    rows, worst, cycles = [("Model", "Nodes", "Layers", "Cycles", "Error")], 0.0, {}
    for path in sorted((*folder.glob("*_ts.onnx"), *folder.glob("*_dynamo.onnx"))):
        run = emu.run_model(emu.Device("FT78NE"), path, inputs := _inputs_of(path))
        error, name = networks.error_of(run.output, networks.by_runtime(path, inputs)), path.stem.rpartition("_")[0]
        worst, cycles[name] = float(np.maximum(worst, error)), max(cycles.get(name, 0), run.report.cycles)
        counts = run.report.model["nodes"], run.report.model["layers"], run.report.cycles
        rows.append((path.stem, *(f"{count:,}" for count in counts), f"{error:.0e}"))
    table(*rows)
    verdict("largest error against ONNX Runtime", f"{worst:.1e}", "1e-3", worst <= 1e-3)
    for name, most in MOST_CYCLES.items():
        verdict(f"{name}, cycles", f"{cycles[name]:,}", f"{most:,.0f}", cycles[name] <= most)


def quantised(folder: Path) -> None:
    rows, worst = [("Model", *CHIPS, "Weights, MiB", "Steps apart")], 0
    for path in (path for name in ("resnet18", "minilm") for path in sorted(folder.glob(f"{name}_[qt]*.onnx"))):
        reports = [emu.run_model(emu.Device(chip), path, _inputs_of(path)).report for chip in CHIPS]
        steps = None
        if not path.stem.endswith("_ts"):
            model, inputs = networks.cut_at_bytes(onnx.load(path), _inputs_of(path))
            expected = networks.by_runtime(model, inputs)
            outputs = (emu.run_model(emu.Device(chip), model, inputs).output for chip in CHIPS)
            steps = max(networks.steps_apart(each, expected) for each in outputs)
            worst = max(worst, steps)
        weights = f"{reports[0].model['weight_bytes'] / MIB:.1f}"
        rows.append(
            (path.stem, *(f"{each.cycles:,}" for each in reports), weights, "" if steps is None else str(steps))
        )
    table(*rows)
    verdict("steps from ONNX Runtime in any layer", str(worst), "1", worst <= 1)


def tuned(folder: Path) -> None:
    device, path = emu.Device("FT78NE"), folder / "resnet18_ts.onnx"
    emu.run_model(device, path, inputs := _inputs_of(path))
    plans, started = [], time.process_time()
    taken = seconds(lambda: plans.append(emu.tune_model(device, path, inputs)))
    measured = f"{taken:.0f} s, with {time.process_time() - started:.0f} s of processor time"
    verdict("ResNet-18, tuning", measured, f"{MOST_TUNING_SECONDS} s", taken <= MOST_TUNING_SECONDS)
    cycles = plans[0].cycles
    verdict("ResNet-18, tuned cycles", f"{cycles:,}", f"{MOST_TUNED_CYCLES:,.0f}", cycles <= MOST_TUNED_CYCLES)


def warm(folder: Path) -> None:
    device, rows, ratios = emu.Device("FT78NE"), [("Network", "ft-emu, ms", "ONNX Runtime, ms", "Ratio", "Report")], []
    for name in ("resnet18", "dinov2", "mobilenet_v2", "minilm"):
        inputs = _inputs_of(path := folder / f"{name}_ts.onnx")
        ours, session = partial(emu.run_model, device, path, inputs), networks.session_of(path)
        times = race({"ours": ours, "runtime": partial(session.run, None, inputs), "report": ours().retime}, 9)
        ratios.append(ratio := times["ours"] / times["runtime"])
        milliseconds = (f"{times[each] * 1e3:.1f}" for each in ("ours", "runtime"))
        rows.append((name, *milliseconds, f"{ratio:.1f}", f"{times['report'] / times['ours']:.0%}"))
    table(*rows)
    mean = statistics.geometric_mean(ratios[:3])
    verdict("the three image networks, warm, over ONNX Runtime", f"geometric mean {mean:.1f}", "3.5", mean <= 3.5)


def _command(path: Path, **environment: str) -> tuple[dict, int]:
    """The report of `emu model` in a new process, and the most bytes that the process held."""
    command = [sys.executable, "-c", _MEASURED, "model", str(path), "--json"]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)
    return json.loads(done.stdout), 1024 * int(done.stderr.split()[-1])


def speed() -> None:
    model, _ = networks.light_model("resnet50")
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := Path(folder, "resnet50.onnx"))
        cold = seconds(lambda: _command(path, EMU_CACHE_DIR=f"{folder}/cache"))
        verdict("ResNet-50, first command with its compiling", f"{cold:.0f} s", "90 s", cold <= 90)
        print(
            f"      ResNet-50, second command: {seconds(lambda: _command(path, EMU_CACHE_DIR=f'{folder}/cache')):.1f} s"
        )


def memory() -> None:
    for name in ("resnet50", "vgg19"):
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(networks.light_model(name)[0], path := Path(folder, "model.onnx"))
            report, held = _command(path)
        bound = 2 * report["model"]["weight_bytes"] + sum(report["peak_bytes"].values()) + 500 * MIB
        verdict(f"{name}, host memory", f"{held / MIB:,.0f} MiB", f"{bound / MIB:,.0f} MiB", held <= bound)


if __name__ == "__main__":
    parts = {"nodes": nodes, "networks": whole_networks, "speed": speed, "memory": memory}
    names = sys.argv[1:]
    if names and names[0] not in parts:
        parts = {each.__name__: partial(each, Path(names[0])) for each in (exported, quantised, tuned, warm)}
        del names[0]
    print(host(), end="\n\n")
    for part in names or parts:
        parts[part]()
