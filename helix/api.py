"""Helix for a cost function of your own."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from jax.typing import ArrayLike

from helix import geometry
from helix.compiling import bound
from helix.model import Result, Settings, Space, Task
from helix.search import search

Cost = Callable[[Any], ArrayLike]

_BLOCK_COORDINATES = 16


def minimise(
    cost: Cost,
    space: Space,
    budget: int,
    settings: Settings | None = None,
    *,
    block: int | None = None,
    target: float = -math.inf,
    seed: int = 0,
) -> Result:
    """Search `space` for a point of low cost, scoring at most `budget` candidates.

    Args:
        cost: From a point, as float64 [factor, coordinate], to one number. NaN counts as the
            worst. A function that JAX can trace is compiled into the search, and must be pure.
            Any other is called once for each candidate, with a NumPy array.
        block: How many factors one step moves. By default, enough for 16 coordinates.
        target: Stop once a cost this low has been scored.
    """
    if block is None:
        block = min(space.factors, max(1, _BLOCK_COORDINATES // space.dim))
    task = Task(space, block, budget, _vectorised(cost, space.factors, space.dim), target=target)
    return search(task, settings or Settings(), seed)


def distance(x: ArrayLike, y: ArrayLike, curvature: ArrayLike = 1.0) -> Array:
    """The geodesic distance between points [..., coordinate], as they come to a cost function."""
    x, y = (jnp.moveaxis(point, -1, 0) for point in jnp.broadcast_arrays(x, y))
    return geometry.distance(x, y, jnp.asarray(curvature))


def _vectorised(cost: Cost, factors: int, dim: int) -> Partial:
    """Trace the cost afresh, so that it sees today's values of whatever it closes over."""
    try:
        with jax.enable_x64(True):
            answer = jax.eval_shape(
                lambda point: jnp.asarray(cost(point)), np.zeros((factors, dim))
            )
    except Exception:  # A fault in the cost itself will show again when it is called.
        return bound(lambda rows, step: _call_back(cost, rows))
    if answer.shape:
        raise ValueError(f"Helix: the cost must be one number, not an array of {answer.shape}.")
    return bound(lambda rows, step: jax.vmap(lambda point: jnp.asarray(cost(point)))(rows))


def _call_back(cost: Cost, rows: Array) -> Array:
    """Numbers cross as pairs of 32-bit words, since JAX's callback thread would round float64."""

    def each(words: Array) -> Any:
        points = np.array(words).view(float)[..., 0]
        return np.array([[cost(point)] for point in points], float).view(np.uint32)

    shape = jax.ShapeDtypeStruct((len(rows), 2), jnp.uint32)  # type: ignore[no-untyped-call]
    words = jax.pure_callback(each, shape, jax.lax.bitcast_convert_type(rows, jnp.uint32))
    return jax.lax.bitcast_convert_type(words, float)
