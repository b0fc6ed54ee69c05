"""The vendor's C interface. Each function takes a device, then the vendor's arguments, and returns the `Run`."""

from emu.cabi.function import Function
from emu.cabi.function import forms as _forms
from emu.cabi.operators import nonzero, one_hot

i8_one_hot_s, i8_one_hot_p = _forms(one_hot, "i8")
i16_one_hot_s, i16_one_hot_p = _forms(one_hot, "i16")
i32_one_hot_s, i32_one_hot_p = _forms(one_hot, "i32")
hp_one_hot_s, hp_one_hot_p = _forms(one_hot, "hp")
fp_one_hot_s, fp_one_hot_p = _forms(one_hot, "fp")
dp_one_hot_s, dp_one_hot_p = _forms(one_hot, "dp")
c64_one_hot_s, c64_one_hot_p = _forms(one_hot, "c64")
c128_one_hot_s, c128_one_hot_p = _forms(one_hot, "c128")

i8_nonzero_s, i8_nonzero_p = _forms(nonzero, "i8")
i16_nonzero_s, i16_nonzero_p = _forms(nonzero, "i16")
i32_nonzero_s, i32_nonzero_p = _forms(nonzero, "i32")
hp_nonzero_s, hp_nonzero_p = _forms(nonzero, "hp")
fp_nonzero_s, fp_nonzero_p = _forms(nonzero, "fp")
dp_nonzero_s, dp_nonzero_p = _forms(nonzero, "dp")
c64_nonzero_s, c64_nonzero_p = _forms(nonzero, "c64")
c128_nonzero_s, c128_nonzero_p = _forms(nonzero, "c128")

__all__ = [name for name, value in list(globals().items()) if isinstance(value, Function)]
