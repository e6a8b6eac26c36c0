"""The design checks, which need no training and no random draws: `python -m kyma.design`."""

import json

import jax.numpy as jnp
import numpy as np

from kyma import task
from kyma.arms import ARMS
from kyma.model import Weights
from kyma.substrate import final_phases
from kyma.task import HELD_OUT, HELD_OUT_QUERY, PROGRAMS, REGISTERS, SINGLES, TRAINED, VALUES
from kyma.training import answers


def hand_set_gates(strength: float = 2.0, *, triadic: bool = True) -> Weights:
    """Gates that carry out the three operations. Training never sees them."""
    a, b, c = range(REGISTERS)
    couplings, lags, triples, triple_lags = np.zeros((4, task.OPERATIONS, REGISTERS, REGISTERS))
    couplings[0, [a, b, c], [b, c, a]] = strength
    triples[1, a, 0] = strength  # The first pair is (a, b).
    couplings[1, [b, c], [b, c]] = strength
    couplings[2, [a, b, c], [a, b, c]] = strength
    lags[2, b, b] = np.pi / 2
    gates = {"K": couplings, "alpha": lags}
    if triadic:
        gates |= {"T": triples, "beta": triple_lags}
    return {name: jnp.asarray(array, jnp.float32) for name, array in gates.items()}


def realisability(arm: str, gates: Weights) -> float:
    """Accuracy on all 2,304 items, held out or not."""
    return float(np.mean(answers(ARMS[arm], gates, PROGRAMS) == task.labels(PROGRAMS)))


def worst_phase_error() -> float:
    """How far the hand-set substrate ever ends from the right phase, in radians."""
    turns = np.asarray(final_phases(hand_set_gates(), PROGRAMS, steps=60))
    error = turns - task.labels(PROGRAMS) / VALUES
    return float(2 * np.pi * np.abs(error - error.round()).max())


def unfixed_share(query: int) -> float:
    """The share of states whose held-out answer the single operations' answers do not fix."""
    singles = task.labels(SINGLES)[:, query]
    held_out = task.execute(HELD_OUT)[query]
    look_alike = (singles[:, :, None] == singles[:, None]).all(axis=0)
    return float((look_alike & (held_out[:, None] != held_out)).any(axis=1).mean())


def report() -> dict[str, object]:
    labels, trained = task.labels(PROGRAMS), task.labels(TRAINED)
    held_out = task.execute(HELD_OUT)[HELD_OUT_QUERY]
    counts = np.equal.outer(labels, np.arange(VALUES)).sum(axis=2)
    return {
        "training_items": trained.size,
        "held_out_items": held_out.size,
        "bijections": all(np.unique(final, axis=1).shape == final.shape for final in labels),
        "label_counts": np.unique(counts).tolist(),
        "unfixed_share_by_query": [unfixed_share(query) for query in range(REGISTERS)],
        "nearest_trained_distance": int((trained != held_out).sum(axis=2).min()),
        "chance": task.chance(),
        "worst_phase_error": worst_phase_error(),
        "realisability": {
            "full": realisability("full", hand_set_gates()),
            "phasor": realisability("phasor", hand_set_gates()),
            "pairwise": realisability("pairwise", hand_set_gates(triadic=False)),
            **{f"short_at_{k}": realisability("short", hand_set_gates(k)) for k in (2, 10, 20)},
        },
    }


if __name__ == "__main__":
    print(json.dumps(report(), indent=2))
