"""Variables lie where the linker command file puts them."""

import pickle

import numpy as np
import pytest

import emu

COMMANDS = """
    #define KB 1024  // the preprocessor runs first
    -stack 2 * KB
    -heap 0x1000
    mailbox = 0x0C100000;
    MEMORY { L2: o = 0x00800000 l = 0x10000  MSMC: o = 0x0C000000 l = 0x1000  DDR: o = 0x90000000 l = 0x100000 }
    SECTIONS {
        .stack > L2  .bss > L2  .neardata > L2  .far > L2  .fardata > L2  .const > L2
        .sysmem > DDR  .shared > MSMC  .slow > DDR
    }"""
SOURCE = r"""
    #include <78NE/utils.h>
    #define SHARED ".shared"
    #pragma DATA_SECTION(part, SHARED)
    volatile int part[4][32];
    #pragma SET_DATA_SECTION(".slow")
    int slow[1024] = {1};
    #pragma SET_DATA_SECTION()
    #pragma LOCATION(bound, (0x00800000u + 0x8000))
    int bound, quick[1024] = {1}, own = 5;
    extern int mailbox;

    void where(unsigned *y) {
        #pragma DATA_SECTION(calls, ".slow")
        static int calls;
        int local[2];
        void *all[] = {(void *)part, slow, &calls, &bound, &mailbox, quick, local, malloc(8)};
        part[DNUM][0] = own += DNUM;
        CACHE_wbL1d((void *)part[DNUM], 4, CACHE_WAIT);
        C6678E_SyncN(2, DNUM);
        for (int i = 0; i < 8 && DNUM == 0; i++) y[i] = (unsigned)all[i];
        if (DNUM == 0) y[8] = 100 * part[0][0] + 10 * part[1][0] + own;
    }
    int sum(int is_slow) {
        int total = 0, *x = is_slow ? slow : quick;
        for (int i = 0; i < 1024; i++) total += x[i];
        return total;
    }
    int deep(int n) { volatile int local[100]; local[n % 100] = n; return n ? deep(n - 1) + local[n % 100] : 0; }
"""


@pytest.fixture
def library(project):
    return project(SOURCE, {"board": False}, link_cmd=COMMANDS.replace("\n", "\r\n").encode("utf-16"))


def test_variables_lie_where_they_are_put_and_are_shared_or_private(dev, library):
    travelled = pickle.loads(pickle.dumps(library))
    run = dev.launch(travelled.where, y := np.zeros(9, np.uint32), core_mask=3, check=True)
    part, slow, calls, bound, mailbox, quick, local, block, seen = y.tolist()
    assert (part, slow, calls, bound, mailbox) == (0x0C000000, 0x90000000, 0x90001000, 0x00808000, 0x0C100000)
    assert (quick >> 16, local >> 16, block >> 16, seen) == (0x80, 0x80, 0x9000, 565)
    assert {each["name"]: each["sections"] for each in run.report.regions} == {
        "L2": {"bound": 4, ".fardata": 4096, ".stack": 2048, ".neardata": 4},
        "MSMC": {".shared": 512},
        "DDR": {".slow": 4100, ".sysmem": 4096},
    }


def test_a_variable_is_priced_where_it_lies(dev, library):
    quick, slow = (dev.launch(library.sum, is_slow, core_mask=1) for is_slow in (0, 1))
    assert quick.returned == slow.returned == {0: 1}
    assert slow.report.cycles > 5 * quick.report.cycles


def test_the_stack_has_the_size_that_it_is_given(dev, library):
    assert dev.launch(library.deep, 3, core_mask=1).returned == {0: 6}
    with pytest.raises(emu.KernelFault, match="stack"):
        dev.launch(library.deep, 6, core_mask=1)


def test_another_chip_may_lack_a_region(mt, library):
    with pytest.raises(emu.EmuError, match="where MT7004 has no memory"):
        mt.launch(library.sum, 0, core_mask=1)


def test_a_stack_in_shared_memory_gets_a_warning(dev, project):
    source = (
        "#include <78NE/utils.h>\nint k(int n) { volatile int x[2]; x[n] = DNUM; C6678E_SyncN(2, DNUM); return x[n]; }"
    )
    library = project(source, link_cmd="MEMORY { SHRAM: o = 0x0C000000 l = 0x10000 } SECTIONS { .stack > SHRAM }")
    run = dev.launch(library.k, 0, core_mask=3)
    assert run.returned == {0: 0, 1: 1}
    assert "all cores would use the same stack" in run.report.warnings[0]


def test_without_a_command_file_variables_lie_in_l2_where_they_fit(dev, project):
    source = """#include <78NE/utils.h>
        #pragma DATA_SECTION(small, ".shared")
        int small[16], large[1 << 18];
        void k(unsigned *y, int overwrites) {
            y[0] = (unsigned)small, y[1] = (unsigned)large >> 24;
            if (overwrites) dma_trans(y, (void *)0x00800020, 8);
        }"""
    run = dev.launch((library := project(source)).k, y := np.zeros(2, np.uint32), 0, core_mask=1, check=True)
    assert y.tolist() == [0x00800000, 0x40]
    assert "L2 has no room for large (1 MiB)" in run.report.warnings[0]
    assert "No linker command file places .shared" in run.report.warnings[1]
    with pytest.raises(emu.KernelFault, match="small"):
        dev.launch(library.k, y, 1, core_mask=1, check=True)


def test_variables_that_reach_the_free_part_of_l2_are_named(dev, project):
    source = "#include <78NE/utils.h>\nchar table[%d];\nvoid k(int *y) { *y = get_l2_addr(0) + table[*y]; }"
    fitting, larger = (project(source % nbytes).k for nbytes in (65536, 2**20))
    assert dev.launch(fitting, np.zeros(1, np.int32), core_mask=1, memory="private").report.warnings == []
    assert "get_l2_addr gives holds table" in dev.launch(larger, np.zeros(1, np.int32), core_mask=1).report.warnings[0]
    with pytest.raises(emu.EmuError, match="y would lie over table"):
        dev.launch(larger, np.zeros(1, np.int32), core_mask=1, memory="private")
