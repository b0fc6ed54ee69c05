"""The C library, and the files that it reaches."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import emu
from emu.ckernels.libc.folder import Folder
from emu.ckernels.library import Main

PROGRAM = Path(__file__).with_name("library.c")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cc"), reason="the host has no C compiler")
@pytest.mark.parametrize("board", [False, True])
def test_it_gives_what_the_hosts_gives(dev, tmp_path, capsys, board):
    (data := tmp_path / "data").mkdir()
    subprocess.run(["cc", "-w", PROGRAM, "-o", tmp_path / "native", "-lm"], check=True)
    native = subprocess.run([tmp_path / "native"], cwd=tmp_path, capture_output=True, text=True, check=True)
    dev.launch(Main(emu.compile_c(PROGRAM, board=board, files=data), ["program"]), core_mask=1, check=board)
    assert capsys.readouterr().out == native.stdout
    assert [path.name for path in data.iterdir()] == ["kept.bin"]
    assert (data / "kept.bin").read_bytes() == (tmp_path / "kept.bin").read_bytes()


def test_its_work_is_counted(dev, project):
    source = """#include <stdlib.h>
        short values[1024];
        static int order(const void *a, const void *b) { return *(short *)a - *(short *)b; }
        void k(int n) { qsort(values, n, sizeof(short), order); }"""
    few, many = (dev.launch(project(source).k, n, core_mask=1).report.cores[0].compute_cycles for n in (16, 1024))
    assert many > 40 * few > 0


def test_a_checked_run_holds_what_is_scanned_to_its_variable(dev, project):
    library = project('#include <stdio.h>\nint k(char *text) { char word[4]; return sscanf(text, "%s", word); }')

    def scanned(text):
        return dev.launch(library.k, np.frombuffer(text + b"\0", np.uint8), core_mask=1, check=True).returned

    assert scanned(b"abc") == {0: 1}
    with pytest.raises(emu.KernelFault, match="5 bytes at byte 0 runs off a variable of 4 bytes"):
        scanned(b"abcd")


def test_a_file_outside_the_folder_does_not_open(dev, project, tmp_path, capsys):
    source = r"""#include <stdio.h>
        void k(char *name) {
            FILE *file = fopen(name, "r");
            if (!file) printf("%s\n", "打不开");
            putchar(fgetc(file));
        }"""
    (data := tmp_path / "data").mkdir()
    (tmp_path / "outside.txt").write_text("o")
    (data / "Inside.txt").write_text("i")
    library = project(source.replace("putchar", "else putchar").encode("gbk"), {"files": data})

    def warnings(kernel, name):
        return dev.launch(kernel, np.frombuffer(name + b"\0", np.uint8), core_mask=1).report.warnings

    assert warnings(library.k, b".\\inside.TXT") == warnings(library.k, b"absent.txt") == []
    assert "cannot reach the file ../outside.txt" in warnings(library.k, b"../outside.txt")[0]
    assert capsys.readouterr().out == "i打不开\n打不开\n"
    with pytest.raises(emu.KernelFault, match=r"(?s)FILE that is NULL.*main\.c:5.*cannot reach"):
        warnings(project(source, {"files": data}).k, b"../outside.txt")


@pytest.mark.parametrize(
    "name", ["../kept", "..\\kept", "{}/kept", "D:\\kept", "link", "up/kept", "dangling", "../data2"]
)
def test_no_name_leaves_the_folder(tmp_path, name):
    (data := tmp_path / "data").mkdir()
    (tmp_path / "kept").write_text("kept")
    for link, target in (("link", "kept"), ("up", "."), ("dangling", "new")):
        (data / link).symlink_to(tmp_path / target)
    with pytest.raises(PermissionError):
        (folder := Folder(str(data))).open(name.format(tmp_path).encode(), "w")
    assert len(folder.warnings) == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "kept"]
    assert (tmp_path / "kept").read_text() == "kept"


def test_only_a_regular_file_opens(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name in (b"pipe", b"."):
        with pytest.raises(OSError, match="not a regular file"):
            Folder(str(tmp_path)).open(name, "r")


def test_the_folder_must_exist(project, tmp_path):
    with pytest.raises(emu.EmuError, match="absent is not a folder"):
        project("", {"files": tmp_path / "absent"})
