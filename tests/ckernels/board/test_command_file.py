"""Linker command files, and the addresses that they give. No program runs here."""

import re

import pytest

from emu import EmuError
from emu.ckernels.toolchain.command_file import parsed
from emu.ckernels.toolchain.linker import Variable
from emu.ckernels.toolchain.placement import Placement

L2, SMC, DDR = range(0x800000, 0x900000), range(0xC000000, 0xC400000), range(0x80000000, 2**32)
MEMORY = "MEMORY { L2: o = 0x800000 l = 0x1000  SMC: o = 0xC000000 l = 0x1000  DDR: o = 0x80000000 l = 0x100000 }"


def placed(text, *variables, memory=MEMORY, **needs):
    return Placement(parsed(f"{memory}\n{text}".encode()), variables, (L2, SMC, DDR), needs)


def array(name, nbytes, section=".far", alignment=8, source="main"):
    return Variable(name, nbytes, alignment, section, source)


def starts(placement):
    return {name: addresses.start for name, addresses in placement.ranges.items()}


@pytest.mark.parametrize(
    "region",
    [
        "RAM: o = 0x0C000100 l = 0x400",
        "RAM (RWX) : origin = 0x0C000100, length = 1024",
        "RAM(RW):org=0X0c000100,len=02000",
        "RAM  o = 0C000100h, l = 400h  fill = 0xFF",
        "PAGE 0: A: o = 0xC000000 l = 0x100  RAM: ORIGIN = end(A), LENGTH = (size(A) << 3) - 4 * 0x100;",
    ],
)
def test_spellings_of_a_region(region):
    assert parsed(f"memory {{ {region} }}".encode()).regions["RAM"].addresses == range(0xC000100, 0xC000500)


@pytest.mark.parametrize(
    "rule",
    [
        ".far > SMC",
        ".far:>SMC",
        ".vers (COPY): {} .far > SMC",
        ".far : {} > SMC PAGE 0",
        ".far: load >> SMC, type = NOINIT",
        ".far: load = DDR, run = SMC, table(BINIT)",
        ".far run > SMC load > DDR",
        ".far: align(8) load(SMC)",
        ".far > 0x0C000000",
        "GROUP (NEAR_DP) { .bss .far } > SMC",
        "GROUP: load > SMC { .bss: .far: }",
        "mine { *(.far) } > SMC",
        'mine { "Debug\\main.obj"(.text, .far) } > SMC  .far > DDR',
        ".far > DDR  .far:x > SMC",
    ],
)
def test_spellings_of_a_section(rule):
    assert starts(placed(f"SECTIONS {{ .text > L2 {rule} .cio > L2 }}", array("x", 16))) == {"x": SMC.start}


@pytest.mark.parametrize(
    "options",
    [
        "-stack 2 * 0x100\n-heap 0x400/4 ../Debug/main.obj",
        "-c -heap 256 -l rts6600_elf.lib -stack=512 --args 0x0",
        '--stack_size=0x200 --heap_size=100h --retain="*(.vectors)" -l"C:\\ti\\csl.ae66"',
    ],
)
def test_spellings_of_the_stack_and_the_heap(options):
    ranges = placed(f"{options} SECTIONS {{ .stack > L2  .sysmem > DDR }}").ranges
    assert ranges == {".stack": range(0x800000, 0x800200), ".sysmem": range(0x80000000, 0x80000100)}


def test_alignments_holes_and_symbols():
    text = "flag = 0x0C000F00; SECTIONS { .far { . += 4; first = .; *(.far) } > L2 END(last)"
    text += " .top > SMC (HIGH) ALIGN(64) }"
    placement = placed(text, array("a", 3), array("b", 8, alignment=128), array("c", 8, ".top"))
    assert starts(placement) == {"a": 0x800008, "b": 0x800080, "c": 0xC000FC0}
    assert placement.symbols == {"flag": 0xC000F00, "first": 0x800004, "last": 0x800088}


def test_a_section_goes_whole_to_the_first_region_with_room_unless_it_may_split():
    both = array("a", 0xC00), array("b", 0x800)
    assert starts(placed("SECTIONS { .far > L2 | DDR }", *both)) == {"a": DDR.start, "b": DDR.start + 0xC00}
    assert starts(placed("SECTIONS { .far >> L2 | DDR }", *both)) == {"a": L2.start, "b": DDR.start}


def test_a_section_fits_to_the_last_byte():
    assert placed("SECTIONS { .far > L2 }", array("x", 4096)).use()[0]["used_bytes"] == 4096
    with pytest.raises(EmuError, match=r"\.far does not fit: it needs 4,097 bytes.*L2 has 4,096 bytes.*variable is x"):
        placed("SECTIONS { .far > L2 }", array("x", 4097))


def test_a_stack_and_a_heap_of_no_given_size_take_what_is_left():
    placement = placed("SECTIONS { .far > DDR .stack > DDR .sysmem > DDR }", array("x", 2**19), stack=4096, heap=2**26)
    x, stack, heap = (placement.ranges[name] for name in ("x", ".stack", ".sysmem"))
    assert (x.stop, stack.stop, len(stack)) == (stack.start, heap.start, 4096)
    assert 0.85 * 2**19 < len(heap) < 2**19
    assert placement.use()[2]["sections"] == {".far": 2**19, ".stack": 1024, ".sysmem": 1024}


def test_sizes_hold_without_any_region():
    assert placed("-stack 0x200", array("x", 8), memory="", stack=4096).ranges[".stack"] == range(0x800008, 0x800208)


def test_a_section_that_is_not_placed_goes_to_the_first_region_with_room():
    placement = placed("SECTIONS { .far > L2 }", array("x", 4096), array("y", 8, ".mine"))
    assert starts(placement)["y"] == SMC.start
    assert ".mine to SMC" in next(placement.warnings("TOY", cores=1))


def test_a_region_that_the_chip_lacks_matters_once_it_is_used():
    memory = "MEMORY { FLASH: o = 0x70000000 l = 0x1000  L2: o = 0x800000 l = 0x1000 }"
    unused = placed("SECTIONS { .far > L2 }", array("x", 8), memory=memory)
    unused.require_memory("TOY")
    assert [*unused.warnings("TOY", cores=1)] == []
    assert [row["on_chip"] for row in unused.use()] == [False, True]
    assert "TOY lacks some or all of the region FLASH" in next(
        placed("SECTIONS { .text > FLASH }", memory=memory).warnings("TOY", cores=1)
    )
    with pytest.raises(EmuError, match="lies at 0x70000000 to 0x70000007, in FLASH, where TOY has no memory"):
        placed("SECTIONS { .far > FLASH }", array("x", 8), memory=memory).require_memory("TOY")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "SECTIONS { .far > SRAM }",
            "goes to SRAM, but MEMORY has no such region. It has: L2, SMC, DDR.\n  <source>:2",
        ),
        ("SECTIONS {\n.far > > L2 }", "Check its syntax.\n  <source>:3"),
        ("SECTIONS { .far > L2", "ends too early"),
        ("MEMORY { A: o = 0x1000 }", "A needs both an origin and a length"),
        ("MEMORY { L2: o = 0 l = 1 }", "names L2 twice"),
        ("-stack SIZE", "SIZE has no value"),
        ("-stack 4 / 0", "divides by zero"),
        ("-heap 0x100000000000", "too large for 32 bits"),
        ("SECTIONS { .far > 0x800000  .mine > 0x800004 }", "overlaps .far"),
    ],
)
def test_refusals(text, words):
    with pytest.raises(EmuError, match=re.escape(words)):
        placed(text, array("x", 8), array("y", 8, ".mine"))
