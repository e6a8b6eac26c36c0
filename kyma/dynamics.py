"""One write stage: an oscillator leaves the reset phase, pulled by sources that are held still.

Held sources make the couplings sum to a constant Z, and the stage equation becomes

    dθ/dt = Im Z·cos θ − Re Z·sin θ = −|Z|·sin(θ − arg Z).

RK4 commutes with a shift of θ, so integrating the lag θ − arg Z takes the very same steps.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from kyma.circle import TAU, cos_sin, phase, polar

DT = 0.05
RESET_TURNS = 1 / 8

# A lag, with its derivatives by an earlier lag and by the pull.
_Sensitive = tuple[Array, Array, Array]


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


def _integrate(lag: Array, pull: Array, steps: int) -> _Sensitive:
    def step(carry: _Sensitive, _: None) -> tuple[_Sensitive, None]:
        lag, by_lag, by_pull = carry
        lag, step_by_lag, step_by_pull = _rk4(lag, pull)
        return _in_one_kernel(lag, step_by_lag * by_lag, step_by_lag * by_pull + step_by_pull), None

    return jax.lax.scan(step, (lag, jnp.ones_like(lag), jnp.zeros_like(lag)), length=steps)[0]


def _in_one_kernel(*arrays: Array) -> _Sensitive:
    """The arrays unchanged, each as the maximum of two copies of itself.

    XLA would give each array a kernel of its own, and work out the sines in all three. A joint
    reduction is its one CPU kernel with several outputs, and nearly halves the time.
    """
    copies = [jnp.broadcast_to(array, (2, *array.shape)) for array in arrays]
    first, second, third = jax.lax.reduce(
        copies, [-jnp.inf] * len(arrays), lambda x, y: list(map(jnp.maximum, x, y)), dimensions=[0]
    )
    return first, second, third


def _rk4(lag: Array, pull: Array) -> _Sensitive:
    """One step. The derivatives are those of the step itself, not of the exact flow."""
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
