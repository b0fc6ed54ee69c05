"""The one folder that a program's files are in."""

from __future__ import annotations

import errno
import os
import re
import stat
from pathlib import Path

from emu.ckernels.toolchain.headers import in_any_case

_FLAGS = {"r": os.O_RDONLY, "w": os.O_WRONLY | os.O_CREAT | os.O_TRUNC, "a": os.O_WRONLY | os.O_CREAT | os.O_APPEND}


class Folder:
    def __init__(self, path: str) -> None:
        self._root = Path(os.path.realpath(path))
        self.warnings: dict[str, None] = {}

    def path_of(self, name: bytes, follows_link: bool = True) -> Path:
        """Names are read as Windows reads them, since the board's debugger runs there. It raises as a system call."""
        written = os.fsdecode(name)
        spelt = Path(written.replace("\\", "/"))
        path = in_any_case(self._root, spelt.parts)
        resolved = Path(os.path.realpath(path))
        entry = resolved if follows_link else Path(os.path.realpath(path.parent), path.name)
        if re.match(r"[A-Za-z]:", written) or not all(each.is_relative_to(self._root) for each in (resolved, entry)):
            warning = (
                f"The program cannot reach the file {written[:200]}, which is outside {self._root}. "
                "Use a name inside that folder, or choose another with --files, or files= in Python."
            )
            self.warnings[warning] = None
            raise OSError(errno.EACCES, warning)
        return entry

    def open(self, name: bytes, mode: str) -> int:
        """Gives a descriptor. Only a regular file opens, since a pipe or a device could wait for ever."""
        if mode[:1] not in _FLAGS:
            raise OSError(errno.EINVAL, mode)
        flags = _FLAGS[mode[0]] | os.O_NOFOLLOW | os.O_NONBLOCK
        if "+" in mode:
            flags = flags & ~os.O_WRONLY | os.O_RDWR
        if "x" in mode:
            flags |= os.O_EXCL
        descriptor = os.open(self.path_of(name), flags, 0o666)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise OSError(errno.EINVAL, "not a regular file")
        return descriptor
