"""Small suites for the tests to start from."""

import json

from emu.cases import layout
from emu.operators.hooks import new_case


def tensor(*shape, dtype="float32"):
    return shape, dtype


def case(case_id="case00000", outputs=None, params=None, **inputs):
    return {"id": case_id} | new_case(inputs, outputs or {}, params or {})


def write(file, content):
    file.write_text(json.dumps(content), encoding="utf-8")
    return file


def folder_of(folder, path, network=(), inputs=None, outputs=(), **about):
    write(folder / layout.PATH_FILE, {"cases": path})
    write(folder / layout.NETWORK_FILE, {"cases": list(network)})
    if inputs is not None:
        write(folder / layout.MODEL_FILE, {"inputs": inputs, "outputs": list(outputs)} | about)
    return folder


def read(file):
    return json.loads(file.read_text(encoding="utf-8"))


def by_id(file):
    return {entry["id"]: entry for entry in read(file)["cases"]}
