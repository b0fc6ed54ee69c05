"""ONNX's node tests, whole networks against ONNX Runtime, and ResNet-50's time and memory.

python -m benchmarks.models [nodes] [networks] [speed] [memory]
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx

import emu
from benchmarks import networks
from benchmarks.harness import host, race, seconds, table, verdict

CHIPS = ("FT78NE", "MT7004")
MIB = 2**20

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


def _command(path: Path, **environment: str) -> tuple[dict, int]:
    """The report of `emu model` in a new process, and the most bytes that the process held."""
    command = [sys.executable, "-c", _MEASURED, "model", str(path), "--json"]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)
    return json.loads(done.stdout), 1024 * int(done.stderr.split()[-1])


def speed() -> None:
    model, inputs = networks.light_model("resnet50")
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := Path(folder, "resnet50.onnx"))
        cold = seconds(lambda: _command(path, EMU_CACHE_DIR=f"{folder}/cache"))
        verdict("ResNet-50, first command with its compiling", f"{cold:.0f} s", "90 s", cold <= 90)
        print(
            f"      ResNet-50, second command: {seconds(lambda: _command(path, EMU_CACHE_DIR=f'{folder}/cache')):.1f} s"
        )
        device, session = emu.Device("FT78NE"), networks.session_of(path)
        contenders = {
            "runtime": lambda: session.run(None, inputs),
            "path": lambda: emu.run_model(device, path, inputs),
        }
        times = race(contenders, 7) | race({"proto": lambda: emu.run_model(device, model, inputs)}, 5)
    for source in ("path", "proto"):
        ratio = times[source] / times["runtime"]
        measured = f"{times[source] * 1e3:.0f} ms, {ratio:.1f} times ONNX Runtime's {times['runtime'] * 1e3:.0f} ms"
        verdict(f"ResNet-50, warm, from a {source}", measured, "5 times", ratio <= 5)


def memory() -> None:
    for name in ("resnet50", "vgg19"):
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(networks.light_model(name)[0], path := Path(folder, "model.onnx"))
            report, held = _command(path)
        bound = 2 * report["model"]["weight_bytes"] + sum(report["peak_bytes"].values()) + 500 * MIB
        verdict(f"{name}, host memory", f"{held / MIB:,.0f} MiB", f"{bound / MIB:,.0f} MiB", held <= bound)


if __name__ == "__main__":
    parts = {"nodes": nodes, "networks": whole_networks, "speed": speed, "memory": memory}
    print(host(), end="\n\n")
    for part in sys.argv[1:] or parts:
        parts[part]()
