"""One write stage: an oscillator leaves the reset phase, pulled by sources that are held still.

Held sources make the couplings sum to a constant Z, and the stage equation becomes

    dθ/dt = Im Z·cos θ − Re Z·sin θ = −|Z|·sin(θ − arg Z).

RK4 commutes with a shift of θ, so integrating the lag θ − arg Z takes the very same steps.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from kyma.circle import TAU, cos_sin, phase, polar

DT = 0.05
RESET_TURNS = 1 / 8
# Float32 lanes in a 512-bit vector.
_LANES = 16


def settle(real: Array, imaginary: Array, steps: int) -> Array:
    """θ in turns after `steps` RK4 steps under the drive Z = real + i·imaginary."""
    strength, cos, sin = polar(real, imaginary)
    target = phase(cos, sin)
    return target + _relax(RESET_TURNS - target, DT * strength, steps)


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def _relax(lag: Array, pull: Array, steps: int) -> Array:
    """The final lag in turns, from the initial lag and pull = dt·|Z|."""
    return _integrate(lag, pull, steps)[0]


@_relax.defjvp
def _relax_jvp(
    steps: int, primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    # Each equation has two inputs, so carrying both derivatives forward is cheaper than a tape.
    final, by_lag, by_pull = _integrate(*primals, steps)
    return final, by_lag * tangents[0] + by_pull * tangents[1]


def _integrate(lag: Array, pull: Array, steps: int) -> tuple[Array, Array, Array]:
    """The final lag, and its derivatives by the initial lag and by the pull."""
    # XLA makes one kernel per output array, and each would work out the sines again. As three
    # rows of one array, a vector wide and chosen by `where`, the outputs share a single kernel.
    shape, row = lag.shape, np.arange(3)[:, None]
    lag, pull = lag.reshape(-1, 1, _LANES), pull.reshape(-1, 1, _LANES)

    def pack(first: Array | float, second: Array | float, third: Array | float) -> Array:
        return jnp.where(row == 0, first, jnp.where(row == 1, second, third))

    def step(packed: Array, _: None) -> tuple[Array, None]:
        lag, by_lag, by_pull = packed[:, :1], packed[:, 1:2], packed[:, 2:]
        lag, step_by_lag, step_by_pull = _rk4(lag, pull)
        return pack(lag, step_by_lag * by_lag, step_by_lag * by_pull + step_by_pull), None

    packed, _ = jax.lax.scan(step, pack(lag, 1.0, 0.0), length=steps)
    return packed[:, 0].reshape(shape), packed[:, 1].reshape(shape), packed[:, 2].reshape(shape)


def _rk4(lag: Array, pull: Array) -> tuple[Array, Array, Array]:
    """The lag after one step, and its exact derivatives by the lag before and by the pull."""
    h = -pull
    h_turns = h / TAU
    cos1, sin1 = cos_sin(lag)
    cos2, sin2 = cos_sin(lag + h_turns / 2 * sin1)
    cos3, sin3 = cos_sin(lag + h_turns / 2 * sin2)
    cos4, sin4 = cos_sin(lag + h_turns * sin3)

    # The derivatives of each increment h·sin, in radians: by the lag (h·a) and by h (b).
    a2 = cos2 * (1 + h / 2 * cos1)
    a3 = cos3 * (1 + h / 2 * a2)
    a4 = cos4 * (1 + h * a3)
    b2 = sin2 + cos2 * (h / 2 * sin1)
    b3 = sin3 + cos3 * (h / 2 * b2)
    b4 = sin4 + cos4 * (h * b3)
    return (
        lag + h_turns / 6 * (sin1 + sin4 + 2 * (sin2 + sin3)),
        1 + h / 6 * (cos1 + a4 + 2 * (a2 + a3)),
        -1 / (6 * TAU) * (sin1 + b4 + 2 * (b2 + b3)),
    )
