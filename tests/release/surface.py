"""What programs can rely on, read off the installed emu. `python tests/release/surface.py` prints it for a release."""

import inspect
import json
import pkgutil
import re

import typer

NAMES = """
    emu:Device emu:Job emu:Run emu:Report emu:Tiling emu:Core emu:Tensor emu:KernelFault emu:EmuError emu:kernel
    emu:operator emu:sweep emu:tune emu:compare emu:validate emu:calibrate emu.errors emu.dtypes emu.units emu.untyped
    emu.chips emu.chips:Chip emu.cases emu.cases.hooks emu.cases.hooks:CaseHooks emu.operators.declare:Operator
    emu.explore.sweep:Sweep emu.explore.tune:Tuning emu.render.trace:Trace kernels:one_hot kernels:where
    emu:collides emu:compile_c emu:elementwise emu:primitive emu:reduction emu:rowwise emu:run_model emu:OP emu.cabi
    emu.library emu.library.primitives emu.math kernels
""".split()  # noqa: SIM905
COMMANDS = (
    "run one_hot",
    "run where",
    "compare where",
    "sweep where",
    "tune where",
    "chips",
    "validate",
    "calibrate",
    "cc",
    "model",
    "ops",
)
COMMANDS += tuple(f"cases {name}" for name in ("init", "merge", "expand", "run"))


def parameters(value):
    """Each with its default, in order; None for what cannot be called."""
    try:
        found = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return None
    return {each.name: "required" if each.default is each.empty else _without_address(each.default) for each in found}


def _without_address(value):
    return re.sub(r" at 0x\w+", "", repr(value))


def members(name):
    owner = pkgutil.resolve_name(name)
    if inspect.ismodule(owner):
        own = (n for n, v in vars(owner).items() if getattr(v, "__module__", None) == owner.__name__)
        names = getattr(owner, "__all__", own)
    else:
        names = dir(owner) if inspect.isclass(owner) and not issubclass(owner, Exception) else ()
    return {each: getattr(owner, each) for each in names if not each.startswith("_")}


def flags(words):
    from emu.cli import app

    command = typer.main.get_command(app)
    for word in words.split():
        command = command.get_command(None, word)
    return sorted(flag for each in command.params for flag in (*each.opts, *each.secondary_opts) if flag[0] == "-")


def surface():
    import kernels

    operators = [name for name in kernels.__all__ if hasattr(getattr(kernels, name), "reference")]
    called = [name for name in NAMES if name.startswith(("emu:", "kernels:"))] + [f"kernels:{op}" for op in operators]
    calls = {name: parameters(pkgutil.resolve_name(name)) for name in called}
    for name in ("emu:Job", "emu:Run", "emu:Report", "emu:Core", "emu:Tensor"):  # only emu makes these
        del calls[name]
    calls["an operator"] = parameters(type(pkgutil.resolve_name("kernels:where")).__call__)
    for name in NAMES:
        calls |= {
            f"{name}.{each}": parameters(value) if inspect.isfunction(value) else None
            for each, value in members(name).items()
        }
    commands = [*COMMANDS, *(f"run {op}" for op in operators)]
    return {"calls": calls, "flags": {words: flags(words) for words in commands}}


if __name__ == "__main__":
    print(json.dumps(surface(), indent=1))
