"""The random choices of a search, made from raw 32-bit words.

None depends on the search's state, so many are made at once, side by side along the last axis.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from helix.compiling import stored

Words = NDArray[np.uint32] | Array

# Reflections are applied in tiers, each on a frame this much larger than the last.
_TIER = 8


def words_per_frame(size: int) -> int:
    return size * (size + 1) // 2


def frames(words: Words, size: int) -> Array:
    """Haar-random orthonormal frames, as float32 [coordinate, column, frame].

    Stewart's method (1980): a frame of k columns is one of k − 1 columns, reflected so that the
    new axis points in a uniform direction. It needs half the normal variates of a QR
    factorisation. Columns are uniform only up to sign, which an orthoplex does not see.
    """
    variates = _normal(words)

    def reflect(stage: Array, frame: Array) -> Array:
        rows = lax.dynamic_slice_in_dim(variates, stage * (stage + 1) // 2, len(frame))
        mirror = _mirror(rows, stage)[:, None]
        return frame - mirror * stored(jnp.sum(mirror * frame, axis=0))

    frame = jnp.ones((1, 1, words.shape[1]), jnp.float32)
    for tier in range(0, size, _TIER):
        done, wanted = len(frame), min(tier + _TIER, size)
        identity = stored(jnp.eye(wanted, dtype=frame.dtype))
        widened = identity[..., None].repeat(frame.shape[2], axis=2).at[:done, :done].set(frame)
        frame = lax.fori_loop(done, wanted, reflect, widened)
    return frame


def subsets(words: Words, population: Array | int) -> Array:
    """Uniform subsets of range(population), as [member, subset], by Floyd's algorithm."""
    tops = jnp.arange(len(words), dtype=jnp.int32) + jnp.int32(population - len(words))
    draws = ((words.astype(jnp.int64) * (tops[:, None] + 1)) >> 32).astype(jnp.int32)

    def add(place: Array, chosen: Array) -> Array:
        taken = jnp.any(chosen == draws[place], axis=0)
        return chosen.at[place].set(jnp.where(taken, tops[place], draws[place]))

    chosen: Array = lax.fori_loop(0, len(words), add, jnp.full_like(draws, -1))
    return chosen.astype(jnp.uint32)


def _normal(words: Words) -> Array:
    """Normal variates, of a variance that does not matter here. None is 0 or infinite."""
    odd = (lax.bitcast_convert_type(words, jnp.int32) >> 7) | 1
    return stored(lax.erf_inv(odd.astype(jnp.float32) / 2**24))


def _mirror(variates: Array, axis: Array) -> Array:
    """The m for which I − mmᵀ turns this axis to a uniform direction among the axes up to it."""
    coordinate = jnp.arange(len(variates))[:, None]
    normal, pivot = stored((jnp.where(coordinate <= axis, variates, 0), variates[axis]))
    length = stored(jnp.sqrt(jnp.sum(normal * normal, axis=0)))
    # Moving the pivot away from zero avoids cancellation.
    shift, scale = stored((jnp.copysign(length, pivot), lax.rsqrt(length * (length + abs(pivot)))))
    return stored(scale * jnp.where(coordinate == axis, normal + shift, normal))
