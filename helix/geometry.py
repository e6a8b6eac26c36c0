"""Spaces of curvature −c ≤ 0, with c = 0 through the same formulas.

A point is the spatial part x of a point on the hyperboloid. Its time coordinate
t(x) = √(1 + c‖x‖²) is always recomputed, because a stored one drifts off the sheet far from the
origin. Coordinates lie along axis 0, and every other axis broadcasts, c included.
"""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from helix.compiling import stored


def dot(x: Array, y: Array) -> Array:
    return jnp.sum(x * y, axis=0)


def time(x: Array, c: ArrayLike) -> Array:
    return jnp.sqrt(1 + c * dot(x, x))


def sinhc(z: Array) -> Array:
    """sinh(z)/z for z ≥ 0, from one exponential: `jnp.sinh` takes four times as long."""
    grown = jnp.exp(z)
    series = 1 + z * z * (1 / 6 + z * z / 120)
    return jnp.where(z < 0.01, series, (grown - 1) * (grown + 1) / (2 * z * grown))


def exp(v: Array, c: ArrayLike) -> Array:
    """The end of the geodesic that leaves the origin with velocity v."""
    return v * stored(sinhc(jnp.sqrt(c * dot(v, v))))


def log(x: Array, c: ArrayLike) -> Array:
    """The inverse of `exp`."""
    return x / sinhc(jnp.arcsinh(jnp.sqrt(c * dot(x, x))))


def boost(x: Array, y: Array, c: ArrayLike) -> Array:
    """B(x)y, where B(x) is the translation that takes the origin to x. Its inverse is B(−x)."""
    return y + x * stored(time(y, c) + dot(x, y) * (c / (1 + time(x, c))))


def distance(x: Array, y: Array, c: ArrayLike) -> Array:
    """The length of the geodesic from x to y."""
    v = log(boost(-x, y, c), c)
    return jnp.sqrt(dot(v, v))


def normalise(s: Array, s0: Array, c: ArrayLike) -> Array:
    """The Einstein midpoint of points whose weighted mean is s, with mean time coordinate s0."""
    # The Minkowski norm of such a mean is at least 1, but for rounding.
    return s * lax.rsqrt(jnp.maximum(s0 * s0 - c * dot(s, s), 1))


def between(x: Array, y: Array, fraction: ArrayLike, c: ArrayLike) -> Array:
    """The point that lies a fraction μ of the way along the geodesic from x to y.

    With d = √c·distance, that is [x·sinh((1 − μ)d) + y·sinh(μd)] / sinh d.
    """
    chord = jnp.maximum(c * dot(x - y, x - y) - (time(x, c) - time(y, c)) ** 2, 0)
    whole = stored(1 + (chord + jnp.sqrt(chord * (chord + 4))) / 2)  # e^d
    part = stored(jnp.exp(stored(fraction * jnp.log(whole))))
    divisor = part * (whole - 1) * (whole + 1)
    straight = whole < 1 + 1e-5
    near = jnp.where(straight, 1 - fraction, (whole - part) * (whole + part) / divisor)
    far = jnp.where(straight, fraction, whole * (part - 1) * (part + 1) / divisor)
    return x * stored(near) + y * stored(far)


def extent(radius: ArrayLike, c: ArrayLike) -> Array:
    """The norm ‖x‖ of a point at this distance from the origin."""
    return sinhc(jnp.sqrt(c) * radius) * radius


def clamp(x: Array, limit: ArrayLike) -> Array:
    """Draw x in along its ray until ‖x‖ is at most `limit`."""
    return x * stored(jnp.minimum(1, limit / jnp.sqrt(dot(x, x))))


def klein(x: Array, c: ArrayLike) -> Array:
    return x / time(x, c)
