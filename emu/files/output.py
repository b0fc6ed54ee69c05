"""Writing results, so that a file is either whole or as it was before."""

from __future__ import annotations

import csv
import errno
import io
import os
import re
import stat
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from numbers import Real
from typing import TYPE_CHECKING, Any, BinaryIO

from emu.errors import EmuError
from emu.files.claims import claim
from emu.files.streams import StrPath, usable_path

if TYPE_CHECKING:
    from numpy.typing import NDArray

ARRAY_SUFFIXES = (".npy", ".csv", ".json", ".bin")
# A spreadsheet set to split on semicolons or tabs starts a new cell in the middle of ours.
_FORMULA_START = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=[\s"]*[-+=@])')
_REMEDIES = {
    errno.ENOENT: "Create its folder first",
    errno.EISDIR: "Name a file in it",
    errno.ENOSPC: "Free some space, or write to another disk",
    errno.EPIPE: "Its reader stopped early; write to a file instead",
}


def write_array(path: StrPath, array: NDArray[Any], *, notify: Callable[[str], None] = warnings.warn) -> None:
    """Write `array` in the format that the suffix names. `notify` is told if the file cannot hold its shape."""
    from emu.files import encoders  # the other writers do without NumPy

    suffix = _array_suffix(path)
    with atomic(path) as file:
        encoders.encode(file, suffix, array)
    if loss := encoders.loss(suffix, array):
        notify(f"{os.fspath(path)} {loss}")


def check_array_path(path: StrPath) -> None:
    """Refuse now what `write_array` would refuse after a long run."""
    _array_suffix(path)
    check_path(path)


def check_path(path: StrPath) -> None:
    """Refuse now what `atomic` would refuse after a long run."""
    target = usable_path(path)
    with _refusing(path):
        status = _writable_status(target)
        if status is None or (stat.S_ISREG(status.st_mode) and _standard_stream(status) is None):
            temporary = _name_beside(os.path.realpath(target))
            open(temporary, "xb").close()
            os.unlink(temporary)


def write_text(path: StrPath, text: str) -> None:
    with atomic(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def write_csv(path: StrPath, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Numbers stay numbers and None is an empty cell. Text that a spreadsheet would run gets a leading `'`."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_inert, row) for row in (header, *rows))
    write_text(path, text.getvalue())


@contextmanager
def atomic(path: StrPath) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` once the block has ended well."""
    target = usable_path(path)
    with _refusing(path):
        status = _writable_status(target)
        if status and (descriptor := _standard_stream(status)):
            # To open /dev/stdout anew would empty a file that the shell is appending to.
            with open(descriptor, "wb", closefd=False) as file:
                yield file
        elif status and not stat.S_ISREG(status.st_mode):
            with open(target, "wb") as file:
                yield file
        else:
            with _replacing(os.path.realpath(target), status) as replacement:
                yield replacement


@contextmanager
def _replacing(target: str, earlier: os.stat_result | None) -> Iterator[BinaryIO]:
    temporary = _name_beside(target)
    try:
        with open(temporary, "xb") as file:
            if earlier:
                with suppress(PermissionError):  # FAT and some network disks have no modes
                    os.chmod(temporary, stat.S_IMODE(earlier.st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise


def _name_beside(target: str) -> str:
    return os.path.join(os.path.dirname(target), f".emu-{os.urandom(8).hex()}.tmp")


def _writable_status(target: str) -> os.stat_result | None:
    """The status of what is at `target`, if anything is."""
    if os.path.isdir(target) or not os.path.basename(target):
        raise OSError(errno.EISDIR, "It names a folder")
    try:
        status = os.stat(target)
    except FileNotFoundError:
        return None
    claim(target, target, "write")
    if not os.access(target, os.W_OK):  # a rename would go through all the same
        raise OSError(errno.EACCES, "It is read-only")
    return status


def _standard_stream(status: os.stat_result) -> int | None:
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(status, os.fstat(descriptor)):
                return descriptor
    return None


def _array_suffix(path: StrPath) -> str:
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in ARRAY_SUFFIXES:
        raise EmuError(f"{os.fspath(path)} names no format for an array. End it in one of {', '.join(ARRAY_SUFFIXES)}.")
    return suffix


def _inert(cell: object) -> object:
    return cell if cell is None or isinstance(cell, Real) else _FORMULA_START.sub("'", str(cell))


@contextmanager
def _refusing(path: StrPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = _REMEDIES.get(error.errno or 0, "Choose another path")
        raise EmuError(f"Cannot write {os.fspath(path)}: {error.strerror or error}. {remedy}.") from None
