"""B4: train a classifier whose prediction is a hard argmin, and so has no useful gradient.

The first 16 factors are the flat columns of an encoder W. The last 8 are the classes' prototypes.
An input x is given the class of the prototype nearest exp(Wx).
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from helix.compiling import bound, compiled, stored
from helix.geometry import dot, time
from helix.model import Floats, Integers, Problem, Result, Space, Task
from helix.sampling import Words

INPUTS, CLASSES, BATCH = 16, 8, 256


class Examples(NamedTuple):
    inputs: Floats
    labels: Integers


def problem(instance: int, seed: int, curvature: float) -> Problem:
    train, test = examples(instance)
    stream = np.random.SeedSequence([instance, seed]).generate_state(2).astype(np.uint32)
    space = Space(INPUTS + CLASSES, 2, [0.0] * INPUTS + [curvature] * CLASSES)
    task = Task(space, 6, 200_000, bound(_costs, train, stream, np.float64(curvature)))
    return Problem(task, _guess, partial(recount, train, test, stream, curvature))


def examples(instance: int) -> tuple[Examples, Examples]:
    """Training and test sets. Classes 2k and 2k + 1 are sibling leaves of a binary tree."""
    # Unlike NumPy's newer generators, this one promises the same numbers in every release.
    source = np.random.RandomState(instance)
    means = np.zeros((CLASSES, INPUTS))
    for level, weight in enumerate([1, 1 / 2, 1 / 4], start=1):
        nodes = source.standard_normal((2**level, INPUTS))
        nodes /= np.linalg.norm(nodes, axis=1, keepdims=True)
        means += weight * np.repeat(nodes, CLASSES // len(nodes), axis=0)

    def draw(count: int) -> Examples:
        labels = np.arange(count) % CLASSES
        return Examples(means[labels] + 0.5 * source.standard_normal((count, INPUTS)), labels)

    return draw(2000), draw(1000)


def recount(
    train: Examples, test: Examples, stream: Words, curvature: float, result: Result
) -> dict[str, float]:
    with jax.enable_x64(True):
        batch = np.asarray(_batch_alone(stream, result.step, len(train.labels)))
    errors = classify(result.point, train.inputs[batch], curvature) != train.labels[batch]
    answers = classify(result.point, test.inputs, curvature)
    return {
        "accuracy": float(np.mean(answers == test.labels)),
        "coarse_accuracy": float(np.mean(answers // 2 == test.labels // 2)),
        "batch_error": float(np.mean(errors)),
    }


def classify(point: Floats, inputs: Floats, curvature: float) -> Integers:
    """The model as it is defined, by distances."""
    encoded, prototypes = inputs @ point[:INPUTS], point[INPUTS:]
    if curvature == 0:
        distances = np.linalg.norm(encoded[:, None] - prototypes, axis=2)
    else:
        radius = np.sqrt(curvature) * np.linalg.norm(encoded, axis=1, keepdims=True)
        times = np.sqrt(1 + curvature * np.sum(prototypes**2, axis=1))
        overlap = curvature * (encoded * np.sinh(radius) / radius) @ prototypes.T
        distances = np.arccosh(np.maximum(np.cosh(radius) * times - overlap, 1))
    return np.asarray(distances.argmin(axis=1))


def _guess(source: np.random.Generator, count: int) -> Floats:
    return source.standard_normal((count, INPUTS + CLASSES, 2))


def _batch(stream: Words, step: Array | int, available: int) -> Array:
    key = jax.random.fold_in(
        jax.random.wrap_key_data(jnp.asarray(stream), impl="threefry2x32"), step
    )
    return jax.random.bits(key, (BATCH,), jnp.uint32) % available


_batch_alone = compiled("available")(_batch)


def _costs(train: Examples, stream: Array, c: Array, rows: Array, step: Array) -> Array:
    """Error rates on this step's batch.

    With z = Wx and ρ = √c‖z‖, the nearest prototype p has the least
    ‖p‖²/(1 + t(p)) − z·p·tanh(ρ)/ρ, which is the flat rule at c = 0.
    """
    batch = _batch(stream, step, len(train.labels))
    inputs, labels = stored((jnp.asarray(train.inputs)[batch], jnp.asarray(train.labels)[batch]))
    # Candidates lie along the last axis, and so fill the vector registers.
    columns = rows.astype(float).transpose(2, 1, 0)
    encoder, prototypes = stored((columns[:, :INPUTS], columns[:, INPUTS:]))
    heights = stored(dot(prototypes, prototypes) / (1 + time(prototypes, c)))

    x, y = stored((inputs @ encoder[0], inputs @ encoder[1]))
    radius = jnp.sqrt(c * (x * x + y * y))
    shrink = stored(jnp.where(radius > 0, jnp.tanh(radius) / radius, 1))
    x, y = shrink * x, shrink * y
    scores = [heights[k] - x * prototypes[0, k] - y * prototypes[1, k] for k in range(CLASSES)]
    answer, least = jnp.zeros(x.shape, int), scores[0]
    for label in range(1, CLASSES):
        nearer = scores[label] < least
        answer, least = jnp.where(nearer, label, answer), jnp.where(nearer, scores[label], least)
    return stored(jnp.sum(stored(answer != labels[:, None]), axis=0) / BATCH)
