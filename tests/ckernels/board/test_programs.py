"""Whole programs, through `emu cc` where that adds something."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import emu
from emu.ckernels.library import Main

EXAMPLE = Path(__file__).parents[3] / "docs" / "examples" / "histogram"


def test_the_manuals_project_prints_what_the_manual_shows(dev, capsys):
    run = dev.launch(emu.compile_c(EXAMPLE / "main.c", EXAMPLE / "link.cmd").main, core_mask=0xF, check=True)
    counts, timing = capsys.readouterr().out.splitlines()
    assert counts.split() == list(map(str, np.bincount(np.arange(4 * 16384) % 200 // 32, minlength=8)))
    assert timing in (EXAMPLE.parents[1] / "bring-your-c.md").read_text()
    assert float(timing.split()[0]) == pytest.approx(run.report.loops[0]["cycles_per_trip"], abs=0.1)
    assert run.report.warnings == []


@pytest.mark.slow
def test_without_its_semaphore_or_its_command_file_it_fails(dev, project):
    source, commands = ((EXAMPLE / name).read_text() for name in ("main.c", "link.cmd"))
    with pytest.raises(emu.KernelFault) as fault:
        dev.launch(project(re.sub(r".*\(LOCK\).*", "", source), link_cmd=commands).main, core_mask=0xF, check=True)
    assert fault.value.kind == "race"
    with pytest.raises(emu.KernelFault, match=r"(?s)deadlock.*No linker command file places \.shared"):
        dev.launch(project(source).main, core_mask=0xF)


def test_a_command_file_implies_a_board_and_core_0(cli, tmp_path):
    (tmp_path / "value.txt").write_text("40")
    (tmp_path / "LINK.CMD").write_text(
        "-heap 0 MEMORY { RAM: o = 0x800000 l = 0x8000 } SECTIONS { .const > RAM }\n\x1a\n"
    )
    (tmp_path / "main.c").write_text("""#include <c6x.h>
        #include <stdio.h>
        main(int count, char **words) {
            int value;
            fscanf(fopen(words[1], "r"), "%d", &value);
            printf("%s on core %d\\n", words[0], DNUM);
            return value + count + sizeof(long);
        }""")
    sources, report = (tmp_path / "LINK.CMD", tmp_path / "main.c"), tmp_path / "report.json"
    done = cli("cc", "--files", *map(str, (tmp_path, "--report", report, *sources)), "--", "value.txt")
    assert (done.returncode, done.stdout) == (46, "main on core 0\n")
    assert re.search(r"Regions +RAM 1\S* KiB of 32 KiB \(private\)", done.stderr)
    assert json.loads(report.read_text())[0]["regions"][0]["sections"][".const"] == 8 + 8 + 15


def test_set_up_code_goes_on_and_a_wait_for_an_interrupt_does_not(dev, project):
    library = project("""#include <78NE/DMA.h>
        #include <ti/csl/csl_bootcfgAux.h>
        int tile[64];
        int main(int waits) {
            CSL_BootCfgUnlockKicker(), PSC_Open_Clk("DMA0", 1), IER = 0x12;
            while (waits && !(IFR & 0x10)) {}
            *(int *)0x800000FC = 7;
            DMA_ParaConfig(0, DNUM, 0, 0x80000000, 128, 2, (Uint32)tile + 0x10000000, 0), DMA_Start(0, DNUM);
            while (!DMA_TransState(0, DNUM)) {}
            return tile[63] + IER;
        }""")
    run = dev.launch(library.main, 0, core_mask=1, check=True)
    assert (run.returned, run.report.ddr_read_bytes) == ({0: 25}, 256)
    assert "control registers are not modelled: IER, IFR" in run.report.warnings[0]
    assert "0x02620038" in run.report.warnings[1]
    with pytest.raises(emu.KernelFault, match="(?s)spins.*not modelled: IER, IFR"):
        dev.launch(Main(library, ["waits"]), core_mask=1, check=True)
