"""KYMA's equations as the plans state them, one item at a time, with no thought for speed.

This is the baseline of `kyma_speed.py` and the oracle of the tests, so it shares no code with
`kyma`. Each model maps its weights and one item to a phase or to four logits.
"""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

NONE = 3
OPERATIONS = [
    lambda a, b, c: (b, c, a),
    lambda a, b, c: ((a + b) % 4, b, c),
    lambda a, b, c: (a, (b + 1) % 4, c),
]
DT = 0.05


def items(programs):
    """Columns (state, first, second, query, label), ordered by program, query and state."""
    rows = []
    states = itertools.product(range(4), repeat=3)
    for (first, second), query, state in itertools.product(programs, range(3), states):
        final = OPERATIONS[first](*state)
        if second != NONE:
            final = OPERATIONS[second](*final)
        rows.append((state, first, second, query, final[query]))
    return tuple(np.array(column, np.int32) for column in zip(*rows, strict=True))


PROGRAMS = list(itertools.product(range(3), range(4)))
ALL_ITEMS = items(PROGRAMS)
TRAINING_ITEMS = items([program for program in PROGRAMS if program != (0, 1)])


def staged(stage, x, first, second):
    x = stage(first, x)
    return jnp.where(second == NONE, x, stage(jnp.minimum(second, NONE - 1), x))


def pair_sums(x):
    return jnp.stack([x[0] + x[1], x[0] + x[2], x[1] + x[2]])


def substrate(w, x, first, second, query, steps=60):
    def stage(o, x):
        def slope(theta):
            total = w["K"][o] * jnp.sin(x - theta[:, None] + w["alpha"][o])
            if "T" in w:
                total += w["T"][o] * jnp.sin(pair_sums(x) - theta[:, None] + w["beta"][o])
            return total.sum(axis=1)

        def rk4(theta, _):
            k1 = slope(theta)
            k2 = slope(theta + DT / 2 * k1)
            k3 = slope(theta + DT / 2 * k2)
            k4 = slope(theta + DT * k3)
            return theta + DT / 6 * (k1 + 2 * k2 + 2 * k3 + k4), None

        return jax.lax.scan(rk4, jnp.full(3, jnp.pi / 4), length=steps)[0]

    return staged(stage, x, first, second)[query]


def phasor(w, x, first, second, query):
    def stage(o, x):
        z = w["K"][o] * jnp.exp(1j * (x + w["alpha"][o]))
        z += w["T"][o] * jnp.exp(1j * (pair_sums(x) + w["beta"][o]))
        return jnp.angle(z.sum(axis=1))

    return staged(stage, x, first, second)[query]


def mlp(w, x, first, second, query):
    codes = [jax.nn.one_hot(first, 3), jax.nn.one_hot(second, 4), jax.nn.one_hot(query, 3)]
    inputs = jnp.concatenate([jnp.sin(x), jnp.cos(x), *codes])
    return jnp.tanh(inputs @ w["hidden"] + w["hidden_bias"]) @ w["out"] + w["out_bias"]


def gnn(w, x, first, second, query):
    def stage(o, nodes):
        messages = w["adjacency"][o] @ nodes @ w["message"]
        return jnp.tanh(messages + nodes @ w["self"] + w["bias"][o])

    nodes = jnp.tanh(jnp.stack([jnp.sin(x), jnp.cos(x)], axis=1) @ w["in"] + w["in_bias"])
    return staged(stage, nodes, first, second)[query] @ w["out"] + w["out_bias"]


def transformer(w, x, first, second, query):
    registers = jnp.stack([jnp.sin(x), jnp.cos(x)], axis=1) @ w["register"] + w["register_bias"]
    codes = jnp.stack([w["operation"][first], w["operation"][second], w["query"][query]])
    tokens = jnp.concatenate([codes, registers]) + w["position"]
    scores = (tokens @ w["Q"]) @ (tokens @ w["K"]).T / tokens.shape[1] ** 0.5
    tokens += jax.nn.softmax(scores) @ (tokens @ w["V"]) @ w["O"]
    return tokens[2] @ w["out"] + w["out_bias"]


def sequential(w, x, first, second, query):
    def stage(o, z):
        return jnp.tanh(z @ w["hidden"][o] + w["hidden_bias"][o]) @ w["out"][o] + w["out_bias"][o]

    z = staged(stage, jnp.concatenate([jnp.sin(x), jnp.cos(x)]), first, second)
    return jnp.arctan2(z[query], z[query + 3])


MODELS = {
    "substrate": substrate,
    "mlp": mlp,
    "gnn": gnn,
    "transformer": transformer,
    "sequential": sequential,
    "mlp_large": mlp,
    "gnn_large": gnn,
    "transformer_large": transformer,
    "full": substrate,
    "phasor": phasor,
    "pairwise": substrate,
    "short": partial(substrate, steps=5),
}


def outputs(arm, weights, batch):
    state, first, second, query, _ = batch
    return jax.vmap(partial(MODELS[arm], weights))(state * jnp.pi / 2, first, second, query)


def loss(arm, weights):
    out, labels = outputs(arm, weights, TRAINING_ITEMS), TRAINING_ITEMS[-1]
    if out.ndim == 1:
        return jnp.mean(1 - jnp.cos(out - labels * jnp.pi / 2))
    return optax.softmax_cross_entropy_with_integer_labels(out, labels).mean()


@partial(jax.jit, static_argnames=["arm", "learning_rate", "epochs"])
def train(weights, arm, learning_rate, epochs):
    """The weights after full-batch Adam, and the loss before each epoch."""
    adam = optax.adam(learning_rate)

    def epoch(carry, _):
        weights, moments = carry
        value, gradient = jax.value_and_grad(partial(loss, arm))(weights)
        updates, moments = adam.update(gradient, moments)
        return (optax.apply_updates(weights, updates), moments), value

    (weights, _), losses = jax.lax.scan(epoch, (weights, adam.init(weights)), length=epochs)
    return weights, losses
