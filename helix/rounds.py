"""The compiled part of the search. In a round, every channel steps once and the membrane acts."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial
from jax.typing import ArrayLike

from helix.compiling import compiled, stored
from helix.geometry import clamp, dot, extent, klein
from helix.membrane import draw_together
from helix.sampling import Words, frames, subsets
from helix.step import Probe, softmin


class State(NamedTuple):
    particles: Array  # [coordinate, channel, particle, factor]
    incumbents: Array  # [coordinate, channel, factor]
    costs: Array  # of the incumbents
    found_at: Array
    round: Array


class Rules(NamedTuple):
    """What stays fixed during a search, and may differ in the next without a recompilation."""

    costs: Partial
    corner_costs: Partial | None
    curvature: Array
    horizon: float | None
    epsilon: float
    radius: float
    pull: float | None
    target: float
    rounds: int


@compiled("dim")
def draw(choosing: Words, turning: Words, factors: int, dim: int) -> tuple[Array, Array]:
    """Each round's blocks, and its directions [coordinate, slot, channel, particle, column]."""
    block, size = len(choosing), dim * len(choosing)
    blocks = subsets(choosing.reshape(block, -1), factors).reshape(choosing.shape)
    directions = frames(turning.reshape(len(turning), -1), size)
    directions = directions.reshape(dim, block, size, *turning.shape[1:])
    return blocks.transpose(1, 2, 0), directions.transpose(3, 0, 1, 4, 5, 2)


@compiled("probe")
def advance(
    state: State, rules: Rules, blocks: Array, directions: Array, scales: ArrayLike, probe: Probe
) -> tuple[State, Array]:
    """Play a stretch of rounds, recording each channel's cost, Klein radius and Klein length."""
    first = state.round
    last = jnp.minimum(first + len(blocks), rules.rounds)

    def unfinished(carry: tuple[State, Array]) -> Array:
        return (carry[0].round < last) & (carry[0].costs.min() > rules.target)

    def play(carry: tuple[State, Array]) -> tuple[State, Array]:
        state, records = carry
        place = (state.round - first).astype(jnp.uint32)
        block, scale = stored(blocks[place]), jnp.asarray(scales)[place]
        state, record = _round(state, rules, block, directions[place], scale, probe)
        return state, lax.dynamic_update_index_in_dim(records, record, place, 0)

    return lax.while_loop(unfinished, play, (state, jnp.zeros((*blocks.shape[:2], 3))))


def _round(
    state: State, rules: Rules, blocks: Array, directions: Array, scale: Array, probe: Probe
) -> tuple[State, Array]:
    """Channels do not interact between membranes, so all of them step at once."""
    curvature = rules.curvature
    c, before = stored((curvature[blocks.T][..., None], _take(state.particles, blocks)))
    corners, land = probe(before, stored(rules.radius * scale * directions.astype(float)), c)
    costs = _score(rules, state, blocks, corners)
    after = land(softmin(costs, rules.epsilon * scale))
    if rules.horizon is not None:
        after = clamp(after, extent(rules.horizon, c))

    state = _remember(state, blocks, corners, costs)
    particles = _put(state.particles, blocks, after)
    if rules.pull is not None:
        particles = draw_together(particles, state.incumbents, state.costs, rules.pull, curvature)
        if rules.horizon is not None:
            particles = clamp(particles, extent(rules.horizon, curvature))

    start, end = klein(before, c), klein(after, c)
    radius, length = (jnp.sqrt(dot(v, v)).mean(axis=(0, 2)) for v in (start, end - start))
    record = jnp.stack([state.costs, radius, length], axis=1)
    return state._replace(particles=particles, round=state.round + 1), record


def _score(rules: Rules, state: State, blocks: Array, corners: Array) -> Array:
    """Costs as [channel, particle, corner]. NaN counts as the worst."""
    costs: Array
    if rules.corner_costs is not None:
        costs = rules.corner_costs(state.particles, blocks, corners)
    else:
        dim, _, channels, particles, count = corners.shape
        copies = jnp.repeat(state.particles, count, axis=2)
        whole = _put(copies, blocks, corners.reshape(dim, -1, channels, particles * count))
        rows = stored(whole.reshape(dim, channels * particles * count, -1).transpose(1, 2, 0))
        costs = rules.costs(rows, state.round).reshape(channels, particles, count)
    return stored(jnp.where(jnp.isnan(costs), jnp.inf, costs.astype(float)))


def _remember(state: State, blocks: Array, corners: Array, costs: Array) -> State:
    """Let each channel's best corner replace its incumbent, if it costs less."""
    channels, particles, count = costs.shape
    channel = jnp.arange(channels)
    costs = costs.reshape(channels, -1)
    least = costs.min(axis=1)
    # This is argmin, which XLA would not vectorise.
    places = jnp.arange(particles * count)
    best = stored(jnp.where(costs == least[:, None], places, places[-1]).min(axis=1))
    owner = state.particles[:, channel, best // count, None]
    corner = corners.reshape(*corners.shape[:3], -1)[:, :, channel, best, None]
    challenger = _put(owner, blocks, corner)[:, :, 0]
    found_at = (state.round * channels + channel) * particles * count + best + 1
    better = least < state.costs
    return state._replace(
        incumbents=jnp.where(better[:, None], challenger, state.incumbents),
        costs=jnp.minimum(least, state.costs),
        found_at=jnp.where(better, found_at, state.found_at),
    )


def _take(particles: Array, blocks: Array) -> Array:
    """Each channel's block of its particles, as [coordinate, slot, channel, particle]."""
    return particles[:, jnp.arange(len(blocks)), :, blocks.T].transpose(2, 0, 1, 3)


def _put(particles: Array, blocks: Array, values: Array) -> Array:
    """The inverse of `_take`."""
    places = particles.at[:, jnp.arange(len(blocks)), :, blocks.T]
    return places.set(values.transpose(1, 2, 0, 3), unique_indices=True, mode="promise_in_bounds")
