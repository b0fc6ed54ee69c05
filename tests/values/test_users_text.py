"""A user's text cannot steer the terminal, by whichever way it is shown."""

import io
from dataclasses import replace

import numpy as np
import pytest
from rich.console import Console

import emu
from emu.log.sites import source_lines
from emu.values.untyped import as_array
from kernels import one_hot

HOSTILE = "a\x1b[4mb\x9bc\u202ed"
SPELT = r"a\x1b[4mb\x9bc\u202ed"


def test_a_result_shows_control_characters_spelt_out(dev):
    report = replace(one_hot(dev, [0], 2).report, warnings=[f"{HOSTILE} " * 20])
    Console(file=(own := io.StringIO()), width=60).print(report)
    for shown in str(report), own.getvalue(), *report._repr_mimebundle_().values():
        assert shown.count(SPELT) == 20
        assert "\x1b" not in shown


def test_so_does_an_exception():
    with pytest.raises(emu.EmuError) as refusal:
        emu.Device(f"{HOSTILE}.toml")
    assert "\x1b" not in str(refusal.value)
    assert str(emu.KernelFault(f"{HOSTILE}\n\tline", "race", (0,), "phase")) == f"{SPELT}\n\tline"


@pytest.mark.parametrize("words", [["--input", "{}.csv"], ["--input", "{}.absent"], ["{}"], ["--{}"]])
def test_so_does_the_command_line(cli, tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / f"{HOSTILE}.csv").write_text("label\n1\n")
    done = cli("run", "one_hot", "--depth", 2, *(word.format(HOSTILE) for word in words))
    assert SPELT in done.stderr
    assert "\x1b" not in done.stdout + done.stderr


@pytest.mark.parametrize("encoding", ["gbk", "utf-8"])
@pytest.mark.parametrize("comment", ["读", "核0", "点积 计算"])
def test_a_line_of_c_is_quoted_in_its_own_letters(tmp_path, encoding, comment):
    (path := tmp_path / "kernel.c").write_bytes(("int x;\f\r\n" * 99 + f"int y; // {comment}\r\n").encode(encoding))
    assert source_lines(str(path))[100] == f"int y; // {comment}\n"


def test_an_array_arrives_in_the_hosts_byte_order_and_within_the_limit_of_rank():
    swapped = np.arange(3, dtype=np.dtype("f4").newbyteorder())
    np.testing.assert_array_equal(as_array(swapped, "x"), np.arange(3, dtype="f4"), strict=True)
    assert as_array(np.ones((1,) * 32), "x").ndim == 32
    with pytest.raises(emu.EmuError, match="x has rank 33"):
        as_array(np.ones((1,) * 33), "x")
