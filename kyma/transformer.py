"""One attention head with a residual, over the tokens [first, second, query, a, b, c].

Only the query token's output is read, and few tokens exist. So affinities and values are worked
out once for the whole vocabulary. The softmax splits into two halves, one over the three tokens
that depend on the program and one over the three that depend on the state. Each half is shared by
many items, and an item only blends the two by their softmax mass.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from kyma.circle import LATTICE
from kyma.model import Floats, Model, Weights, cross_entropy, dense, small, zeros
from kyma.task import OPERATIONS, REGISTERS, STATES, VALUES, Programs, padded

# How many tokens can stand at each position. The vocabulary lists them position by position.
_CHOICES = (OPERATIONS + 1, OPERATIONS + 1, REGISTERS, VALUES, VALUES, VALUES)
_QUERY_POSITION = 2


def transformer(width: int) -> Model:
    def draw(rng: np.random.Generator) -> dict[str, Floats]:
        return {
            "operation": small(rng, OPERATIONS + 1, width),
            "query": small(rng, REGISTERS, width),
            "register": dense(rng, 2, width),
            "register_bias": zeros(width),
            "position": small(rng, len(_CHOICES), width),
            **{name: dense(rng, width, width) for name in ("Q", "K", "V", "O")},
            "out": dense(rng, width, VALUES),
            "out_bias": zeros(VALUES),
        }

    return Model(draw, _scores, cross_entropy, learning_rate=0.01, seed_offset=314159)


def _scores(weights: Weights, programs: Programs) -> Array:
    registers = jnp.matmul(LATTICE[::-1].T, weights["register"]) + weights["register_bias"]
    contents = [weights["operation"]] * 2 + [weights["query"]] + [registers] * REGISTERS
    positions = jnp.unstack(weights["position"])
    tokens = [content + position for content, position in zip(contents, positions, strict=True)]
    queries, vocabulary = tokens[_QUERY_POSITION], jnp.concatenate(tokens)
    affinity = queries @ weights["Q"] @ (vocabulary @ weights["K"]).T / len(weights["Q"]) ** 0.5
    token_logits = vocabulary @ (weights["V"] @ (weights["O"] @ weights["out"]))
    residual_logits = queries @ weights["out"] + weights["out_bias"]

    # Attention within each half: (query, token, half).
    masked = jnp.where(_halves(programs), affinity[:, :, None], -jnp.inf)
    log_mass = jax.nn.logsumexp(masked, axis=1)
    attention = jnp.exp(masked - log_mass[:, None])
    logits = jnp.einsum("tv,qth->vhq", token_logits, attention) + residual_logits.T[:, None]

    program_mass, state_mass = jnp.split(log_mass, [len(programs)], axis=1)
    program_share = jax.nn.sigmoid(program_mass.T[:, :, None] - state_mass)
    by_program, by_state = jnp.split(logits, [len(programs)], axis=1)
    by_program, by_state = by_program[..., None], by_state.swapaxes(1, 2)[:, None]
    return by_state + program_share * (by_program - by_state)


def _halves(programs: Programs) -> NDArray[np.bool_]:
    """Which tokens each program holds, then each state: (query, token, half)."""
    starts = np.cumsum([0, *_CHOICES[:-1]])
    tokens = np.array(
        [
            [starts[:3] + np.array([*padded(program), query]) for program in programs]
            + [starts[3:] + state for state in STATES.T]
            for query in range(REGISTERS)
        ]
    )
    present = np.eye(sum(_CHOICES), dtype=np.bool_)[tokens].any(axis=2)
    return np.asarray(present).swapaxes(1, 2)
