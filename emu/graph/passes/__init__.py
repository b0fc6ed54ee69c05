"""The rewrites of a model's layers. Each looks at one layer, and may fuse it with those before it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from emu.errors import EmuError
from emu.graph.layers import Layer, Role
from emu.graph.network import Network
from emu.graph.passes import attention, chains, products, quantised, spelt_out


class Pass(NamedTuple):
    name: str
    """By which it is switched off."""
    rewrite: Callable[[Network, Layer], None]
    backwards: bool = False
    """Whether it starts at the model's end, so that the longest form of its pattern is found first."""


ON_MODELS_CONSTANTS = (
    Pass("quantised", quantised.integer_product),
    Pass("quantised", quantised.select_bytes),
    Pass("quantised", quantised.multiply_by_reciprocal),
    Pass("gelu", spelt_out.gelu),
    Pass("silu", spelt_out.silu),
    Pass("layer-norm", spelt_out.layer_norm, backwards=True),
    Pass("attention", attention.attention),
    Pass("norms", products.scale_and_shift),
    Pass("residuals", products.residual),
    Pass("activations", products.activation),
    Pass("transposes", products.transposed_operand),
    Pass("projections", attention.projections),
)
ON_HELD_CONSTANTS = (Pass("chains", chains.chain, backwards=True),)
"""These come once the constants have the dtypes that the chip holds."""

NAMES = tuple(dict.fromkeys(each.name for each in (*ON_MODELS_CONSTANTS, *ON_HELD_CONSTANTS)))


def named(names: str | Iterable[str]) -> frozenset[str]:
    """The passes that a user names, where `all` stands for every one."""
    texts = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    found = {word.strip().lower().replace("_", "-") for text in texts for word in str(text).split(",")} - {""}
    if unknown := found - {*NAMES, "all"}:
        raise EmuError(f"There is no fusion {min(unknown)!r}. Use all, or some of {', '.join(NAMES)}.")
    return frozenset(NAMES if "all" in found else found)


def run(network: Network, passes: Sequence[Pass]) -> None:
    for name, rewrite, backwards in passes:
        if name not in network.switched_off:
            for layer in network.layers[:: -1 if backwards else 1]:
                if layer in network and layer.role is Role.CHIP:
                    rewrite(network, layer)
