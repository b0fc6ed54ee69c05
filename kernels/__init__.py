"""The built-in operators. They use only emu's public kernel API."""

from kernels.nonzero.operator import where
from kernels.onehot.operator import one_hot

__all__ = ["one_hot", "where"]
