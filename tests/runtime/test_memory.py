"""The memory behind device addresses, and the allocator."""

import numpy as np
import pytest

from emu import EmuError
from emu.chips import load_chip
from emu.runtime.memory import Allocator, Bank, DeviceMemory, tensor_bytes

CHIP = load_chip("FT78NE")
DDR = CHIP["ddr.address"]


def test_each_window_lies_at_its_offset_in_a_shared_file(tmp_path):
    with open(tmp_path / "memory", "w+b", buffering=0) as file:
        memory = DeviceMemory(CHIP, file.fileno())
        file.truncate(memory.nbytes)
        for mark, window in enumerate(CHIP.windows, 1):
            memory.bytes_at(window.end - 1, 1, 0, "The byte")[0] = mark
            file.seek(memory.file_offset(window) + window.nbytes - 1)
            assert file.read(1) == bytes([mark])
    # Only core 0's L2 is shown twice.
    assert len({memory.file_offset(window) for window in CHIP.windows}) == len(CHIP.windows) - 1


def test_locate_gives_the_bank_and_the_local_address():
    memory = DeviceMemory(CHIP)
    assert memory.locate(memory.bytes_at(0x13800040, 4, 0, "x").ctypes.data) == (Bank("l2", 3), 0x00800040)
    assert memory.locate(np.zeros(4).ctypes.data) is None


def test_ddr_is_allocated_first_fit_and_aligned_around_placed_operands():
    allocator = Allocator(CHIP, "ddr")
    allocator.claim(DDR + 100, 100, "placed")
    assert [allocator.allocate(nbytes, "x") - DDR for nbytes in (101, 10, 36, 1)] == [256, 0, 64, 384]


def test_l2_is_allocated_from_the_top_up_to_what_is_free():
    allocator = Allocator(CHIP, "l2")
    assert allocator.allocate(CHIP.l2_free_bytes, "x") == CHIP["l2.address"] + CHIP["l2.reserved_bytes"]
    with pytest.raises(EmuError, match="with the other operands"):
        allocator.allocate(1, "y")


def test_room_in_pieces_is_refused():
    allocator = Allocator(CHIP, "ddr")
    allocator.claim(DDR + 2**30, 4, "placed")
    with pytest.raises(EmuError, match="No gap"):
        allocator.allocate(2**30 + 1, "x")


@pytest.mark.parametrize(("shape", "words"), [((1,) * 33, "rank 33"), ((2, -1), "negative"), ((0, 2**62), "overflow")])
def test_impossible_shapes_are_refused(shape, words):
    with pytest.raises(EmuError, match=words):
        tensor_bytes(shape, np.dtype(np.int32), "x")
