"""Sources as the board's compiler reads them."""

import re

import numpy as np
import pytest

import emu

OLD_C = r"""
    #include <C6X.H>
    #include "Inc\Sizes.h"
    #include "C:\ti\pdk_C6678\packages\ti\csl\csl_chip.h"
    #include <csl_tsc.h>
    #include <78NE/initial.h>
    #include <78NE/DMA.h>
    extern cregister volatile unsigned int DNUM, TSCL;
    typedef unsigned long Uint32;
    typedef struct { float *data; unsigned long count; } Descriptor;
    far char tag[3] = {1};
    #pragma DATA_ALIGN(line, LINE)
    near char line[256];
    interrupt void unused(void) {}

    facts(y) int *y; {
        unsigned long all = 0xFFFFFFFF;
        y[0] = sizeof(Descriptor), y[1] = all + 1 == 0, y[2] = sizeof(L'x') + 10 * __alignof__(long long);
    #if defined _TMS320C6600 && defined __TI_EABI__ && !defined __GNUC__ && !defined linux && !defined __riscv
        y[3] = 1;
    #endif
        y[4] = (Uint32)line % 128 + ((Uint32)line >> 20);
        memset(line, 1, 4), y[5] = *(int *)line + *(int *)(line + 0x10000000 + DNUM * 0x1000000);
        y[6] = *(int *)elsewhere(y, 7) + twice(tentative);
        later(y + 7);
        y[8] = CSL_chipReadReg(CSL_CHIP_DNUM);
    }
    void later(int *y) { *y = 77; }
"""
SECOND = '#include "inc/SIZES.H"\nint *elsewhere(int *p, short n) { tentative = twice(n); return p; }'


def test_c_as_its_authors_write_it(dev, project, tmp_path):
    (tmp_path / "inc").mkdir()
    (tmp_path / "inc" / "sizes.h").write_text("#define LINE 128\nint tentative;\ninline twice(int n) { return 2 * n; }")
    run = dev.launch(project(OLD_C, second_c=SECOND).facts, y := np.zeros(9, np.int32), core_mask=4, check=True)
    assert y.tolist() == [8, 1, 82, 1, 8, 0x02020202, 36, 77, 2]
    assert run.report.warnings == []


def test_a_call_that_cannot_pass_its_values_gets_a_warning(dev, project):
    library = project("void k(float *y) {\n *y = half(3.0f); }", half_c="float half(float x) { return x / 2; }")
    run = dev.launch(library.k, y := np.zeros(1, np.float32), core_mask=1)
    assert y[0] == 0  # the low word of the double 3.0 is zero
    assert re.match(r"A call of half does not match .*main\.c:2", run.report.warnings[0])


def test_all_that_is_not_supported_is_named_at_once(project):
    source = """#include <ti/sysbios/BIOS.h>
        #include <csl_edma3.h>
        #include <vector>
        #include "mine.h"
        #ifdef NEVER
        #include "other.h"
        #endif
        int named(void) __asm__("other_name");
        void main(void) { puts("asm(x)"); }
        void wait(void) { for (;;) asm(" NOP 5"); }
        void start(void) { *(volatile int *)0x02701010 = 1; }"""
    with pytest.raises(emu.EmuError) as refusal:
        project(source, vectors_asm="", model_cpp="")
    found = re.findall(r"^(\S+).*((?:\n  .*)+)", str(refusal.value), re.MULTILINE)
    assert {word: re.findall(r"/(\w+\.\w+(?::\d+|$))", lines, re.MULTILINE) for word, lines in found} == {
        "SYS/BIOS,": ["main.c:1"],
        "EDMA3's": ["main.c:2", "main.c:11"],
        "C++": ["model.cpp", "main.c:3"],
        "'mine.h'": ["main.c:4"],
        "Assembly": ["vectors.asm", "main.c:10"],
    }
    assert "-I FOLDER" in str(refusal.value)
    assert "vector types" not in str(refusal.value)


def test_all_undefined_names_are_given_with_their_lines(project):
    with pytest.raises(emu.EmuError, match=r"(?s)one is defined nowhere.*main.c:2.*two is defined nowhere.*main.c:3"):
        project("void main(void) {\none();\ntwo(); }")


def test_c_for_a_board_is_told_to_ask_for_it(project):
    with pytest.raises(emu.EmuError, match="give --board"):
        project("far int x;", {"board": False})


def warnings_of(library):
    return library._warnings


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("unsigned long total;", "long and pointers have 64 bits"),
        ("int size(void) { return sizeof(struct Node); }", "long and pointers have 64 bits"),
        ("#if defined(_TMS320C6X) && 1\n#endif", "defines other macros"),
        ("#ifndef linux\n#endif", "defines other macros"),
        ('#pragma DATA_SECTION(x, ".shared")', "section is not modelled"),
        ("#pragma STRUCT_ALIGN(Node, 64)", "neither aligned nor padded"),
        ("#pragma omp parallel for", "OpenMP is not supported"),
    ],
)
def test_without_board_a_warning_names_the_line(project, line, words):
    (warning,) = warnings_of(project(f"struct Node {{ struct Node *next; }};\n{line}\n", {"board": False}))
    assert words in warning
    assert "main.c:2" in warning


def test_without_board_portable_c_gets_no_warning(project):
    source = """#include <78NE/utils.h>
        struct Node { struct Node *next; } nodes[3];  /* a long comment */
        long long wide; long double real; unsigned long long int widest; int64_t typed;
        #if 0
        long unused;
        #endif
        int k(void) {
            free(malloc(sizeof(struct Node)));
            return puts("long") + sizeof nodes / sizeof nodes[0] + sizeof typed;
        }"""
    assert not warnings_of(project(source, {"board": False}))


def test_a_program_keeps_its_own_use_of_a_name_that_the_library_has(dev, project):
    source = """#define strcat(a, b) ((a) + (b))
        #include <78NE/utils.h>
        static int div(int a, int b) { return a / b; }
        typedef char div_t;
        int qsort = 5, SEEK_SET = 10;
        void k(int *y) { *y = div(8, 2) + qsort + SEEK_SET + sizeof(div_t) + strcat(1, 2); }"""
    dev.launch(project(source, {"board": False}).k, y := np.zeros(1, np.int32), core_mask=1)
    assert y[0] == 23
