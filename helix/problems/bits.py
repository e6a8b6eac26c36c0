"""Truth values of up to 64 candidates, held in the bits of one word."""

import jax.numpy as jnp
from jax import Array, lax

from helix.compiling import stored

MOST_TALLIED = 255


def pack(bits: Array, axis: int) -> Array:
    """Turn one axis of booleans into the bits of the narrowest word that holds them."""
    count = bits.shape[axis]
    word = jnp.dtype(next(f"uint{width}" for width in (16, 32, 64) if count <= width))
    values = jnp.ones((), word) << lax.broadcasted_iota(word, bits.shape, axis % bits.ndim)
    return stored(jnp.sum(jnp.where(bits, values, 0), axis=axis, dtype=word))


def tally(words: Array) -> Array:
    """For words [..., group, word], how many have each bit set, as [..., bit].

    One addition counts a bit in every byte, so a group may hold at most `MOST_TALLIED` words.
    """
    words, word = stored(words), words.dtype
    ones = word.type(int.from_bytes(b"\x01" * word.itemsize))
    shifts = jnp.arange(8, dtype=word)[:, None]
    sums = jnp.sum((words[..., None, :] >> shifts) & ones, axis=-1, dtype=word)
    bytes_ = 8 * jnp.arange(word.itemsize, dtype=word)[:, None]
    counts = jnp.sum((sums[..., None, :] >> bytes_) & 255, axis=-3, dtype=jnp.int32)
    return counts.reshape(*words.shape[:-2], -1)
