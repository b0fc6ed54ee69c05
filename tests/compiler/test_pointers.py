"""Host addresses."""

import numpy as np
import pytest

from emu.compiler.pointers import host_address

GRID = np.arange(12).reshape(3, 4)


@pytest.mark.parametrize(
    "array", [GRID, GRID[1:, ::-1], np.empty(0), np.array(1.5), np.frombuffer(b"ab", np.uint8), GRID.view(np.recarray)]
)
def test_the_quick_address_is_numpys(array):
    assert host_address(array) == array.ctypes.data
