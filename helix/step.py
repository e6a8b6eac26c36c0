"""One step: score the corners of an orthoplex around each particle, and move to their midpoint."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from helix.compiling import stored
from helix.geometry import boost, exp, normalise, time

Landing = Callable[[Array], Array]
"""From the corners' weights [..., corner] to the new points [coordinate, factor, ...]."""

Probe = Callable[[Array, Array, Array], tuple[Array, Landing]]
"""A step rule, with the signature of `orthoplex`."""


def orthoplex(x: Array, axes: Array, c: Array) -> tuple[Array, Landing]:
    """The corners B(x)E(±v) for each v in `axes`, and where any weighting of them lands.

    x is [coordinate, factor, ...], `axes` has one more axis at the end, and c broadcasts against
    x[0]. Corners come as [coordinate, factor, ..., corner]: every +v, then every −v. The midpoint
    is taken in the particle's own frame, where its precision does not depend on x.
    """
    offsets = stored(exp(axes, c[..., None]))
    offset_time = stored(time(offsets, c[..., None]))
    both = offsets[..., None, :] * jnp.array([[1.0], [-1.0]])
    corners = stored(boost(x[..., None, None], both, c[..., None, None]))

    def land(weights: Array) -> Array:
        forward, backward = jnp.split(weights, 2, axis=-1)
        mean = stored(jnp.sum(offsets * stored(forward - backward), axis=-1))
        mean_time = stored(jnp.sum(offset_time * stored(forward + backward), axis=-1))
        return stored(boost(x, stored(normalise(mean, mean_time, c)), c))

    return corners.reshape(*x.shape, -1), land


def softmin(costs: Array, temperature: ArrayLike) -> Array:
    """softmax(−costs/temperature) along the last axis, and uniform if every cost is infinite."""
    least = costs.min(axis=-1, keepdims=True)
    weights = jnp.exp(jnp.where(costs == least, 0, least - costs) / temperature)
    return stored(weights / weights.sum(axis=-1, keepdims=True))
