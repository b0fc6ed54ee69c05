"""The nearest emulator that gives values: JAX Pallas's TPU interpreter."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def one_hot_call(indices: Any, depth: int, tile_rows: int) -> Callable[[], Any]:
    import jax
    import jax.numpy as jnp
    from jax.experimental import pallas
    from jax.experimental.pallas import tpu

    def kernel(index: Any, out: Any) -> None:
        out[...] = (jax.lax.broadcasted_iota(jnp.int32, out.shape, 1) == index[...]).astype(jnp.float32)

    call = pallas.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct((indices.size, depth), jnp.float32),
        grid=(indices.size // tile_rows,),
        in_specs=[pallas.BlockSpec((tile_rows, 1), lambda tile: (tile, 0))],
        out_specs=pallas.BlockSpec((tile_rows, depth), lambda tile: (tile, 0)),
        interpret=tpu.InterpretParams(),
    )
    compiled, column = jax.jit(call), jnp.asarray(indices[:, None])
    return lambda: compiled(column).block_until_ready()
