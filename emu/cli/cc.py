"""`emu cc`"""

from __future__ import annotations

import contextlib
import json
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import emu.cli.options as options
from emu.cli.commands import Command, as_command
from emu.cli.options import option
from emu.cli.terminal import SIGNALLED, console, notify, warn
from emu.errors import EmuError
from emu.operators.origins import command_for_file

if TYPE_CHECKING:
    from emu.runtime.run import Run


class _WithProgramArguments(Command):
    """Splits off the program's arguments. The parser would drop the `--`, and take what follows for more sources."""

    unknown_flag_hint = "`emu cc` compiles and runs in one step. Of a compiler's flags, it takes -I, -D, -L and -l."

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.meta["program_arguments"] = args[split + 1 :]
        return super().parse_args(ctx, args[:split])

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[FLAGS]", "SOURCE.c...", "[LINKER.cmd]", "[-- ARGS]"]


def cc(
    context: typer.Context,
    sources: Annotated[list[Path], typer.Argument(metavar="SOURCE.c")],
    chip: options.Chip = None,
    mask: Annotated[str | None, option("--mask", "Run main on each of these cores, as in 0x0f.", "MASK")] = None,
    cores: options.Cores = None,
    board: Annotated[bool, option("--board", "Compile as the board's toolchain does, and run on the cores.")] = False,
    files: Annotated[Path | None, option("--files", "On the cores, let fopen use this folder.", "DIR")] = None,
    l2_cache: Annotated[
        str | None,
        option("--l2-cache", "On the cores, start with this much of L2 as cache, and DDR cacheable.", "SIZE"),
    ] = None,
    check: Annotated[bool, option("--check", "On the cores, look for missing waits, races and overruns.")] = False,
    includes: Annotated[list[str] | None, option("-I", "Look for headers here too.", "DIR")] = None,
    defines: Annotated[list[str] | None, option("-D", "Define a macro.", "NAME[=VALUE]")] = None,
    folders: Annotated[
        list[str] | None, option("-L", "Look for libraries here too; on the cores, for their C sources.", "DIR")
    ] = None,
    libraries: Annotated[list[str] | None, option("-l", "Link a library.", "NAME")] = None,
    trace: Annotated[bool, option("--trace", "Draw a timeline of each core.")] = False,
    profile: options.Profile = False,
    report: Annotated[Path | None, option("--report", "Write the reports as a JSON list.", "FILE")] = None,
    quiet: Annotated[bool, option("--quiet", "Show warnings, but no reports.")] = False,
) -> None:
    """Compile and run a C program.

    With --mask or --cores, the program runs on the emulated cores, and each of those cores runs main. With a linker
    command file (.cmd) among the sources, or with --board, it is built as the board's toolchain would build it, and
    runs on core 0 unless you give a mask.

    With none of these, the program runs on your own machine, and only its calls of the vendor's library run on the
    emulated chip. It is then compiled with $CC, or else cc.

    The program's input, output and exit status pass through, and the reports go to standard error. Its arguments
    follow --. docs/bring-your-c.md is a guide.
    """
    from tempfile import TemporaryDirectory

    from emu.cabi.build import Build
    from emu.cabi.program import HostProgram, require_linux
    from emu.chips import load_chip
    from emu.files.claims import claim

    board = board or any(source.suffix.lower() == ".cmd" for source in sources)
    has_mask = mask is not None or cores is not None
    on_cores = board or has_mask
    if (check or files or l2_cache) and not on_cores:
        flag = "--check" if check else "--files" if files else "--l2-cache"
        raise EmuError(f"{flag} is for a program that runs on the cores. Give --mask or --cores too, or --board.")
    if on_cores and set(libraries or ()) - {"m"}:
        raise EmuError(
            "The cores cannot run the host's libraries. Leave out -l, and name their sources' folder with -L."
        )
    options.check_outputs(report)
    for source in sources:
        if source.suffix in (".py", ".onnx"):
            raise EmuError(f"{source} is not C. {command_for_file(str(source))}")
        claim(str(source), f"the source {source}", "read")

    called = set()

    def on_call(function: str, run: Run) -> None:
        called.add(function)
        if report:
            reports.append(run.report.to_dict())
        if quiet:
            warn(f"{function}: {warning}" for warning in run.report.warnings)
        else:
            console(stderr=True).print(f"{function}:", run.report, "")
        if trace:
            console(stderr=True).print(run.trace, "")
        if profile:
            console(stderr=True).print(run.profile, "")

    first_source = next((each for each in sources if each.suffix.lower() != ".cmd"), sources[0])
    arguments = [first_source.stem, *context.meta["program_arguments"]]
    if on_cores:
        from emu.ckernels.library import Main, NoSuchFunction, compile_c
        from emu.runtime.device import Device
        from emu.values.units import parse_size

        device = Device(chip, l2_cache_bytes=None if l2_cache is None else parse_size(l2_cache))
        core_mask = options.core_mask(mask, cores) if has_mask else 1
        library = compile_c(
            sources, include=includes or (), define=defines or (), libraries=folders or (), board=board, files=files
        )
        try:
            main = Main(library, arguments)
        except NoSuchFunction as error:
            raise EmuError(
                f"{error}\nAdd a main, or call a function from Python with emu.compile_c (docs/c.md)."
            ) from None
        with _collecting(report) as reports:
            run = device.launch(main, core_mask=core_mask, check=check)
            sys.stdout.flush()
            on_call("main", run)
        sys.exit(main.status)

    require_linux()
    with _ending_on_signals(), HostProgram(target := load_chip(chip)) as program:
        with TemporaryDirectory(prefix="emu-cc-") as folder:
            compile_flags, link_flags = _flags(I=includes, D=defines), _flags(L=folders, l=libraries)
            program.load(Build(Path(folder), target, notify).program(sources, compile_flags, link_flags))
        program.start(arguments)
        with _collecting(report) as reports:
            status = program.serve(on_call)
            if status == -signal.SIGINT:
                raise KeyboardInterrupt
    if status == 0 and not called and not quiet:
        notify(
            "There is no report: the program ran on the host, and called none of the vendor's functions.\n"
            "To run it on the emulated cores, add --mask 0x1."
        )
    if status < 0 and status != -signal.SIGPIPE:
        notify(f"error: {program.describe_end(-status)}")
    sys.exit(status if status >= 0 else SIGNALLED - status)


def _flags(**values: list[str] | None) -> list[str]:
    return [word for letter, given in values.items() for value in given or () for word in (f"-{letter}", value)]


@contextlib.contextmanager
def _collecting(path: Path | None) -> Iterator[list[dict[str, Any]]]:
    """Collects reports, and writes them at the end, even after a refused call. Ctrl-C leaves the file as it was."""
    from emu.files.output import write_text

    def write() -> None:
        if path:
            write_text(path, json.dumps(reports, indent=2, allow_nan=False) + "\n")

    reports: list[dict[str, Any]] = []
    try:
        yield reports
    except EmuError:
        write()
        raise
    write()


@contextlib.contextmanager
def _ending_on_signals() -> Iterator[None]:
    """Turns SIGTERM and SIGHUP into an exit that cleans up. They would leave the compiler and its folder behind."""

    def end(number: int, _: object) -> None:
        sys.exit(SIGNALLED + number)

    fatal = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, end)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


command = as_command("cc", cc, "emu cc --mask 0x0f --profile main.c -- 64 input.bin", cls=_WithProgramArguments)
