"""The expected figures are those published by the authors of anulum/scpn-quantum-control."""

import numpy as np
import pytest

from kyma import design, task
from kyma.arms import ARMS


def test_design_checks_give_the_published_values():
    assert design.report() == {
        "training_items": 2112,
        "held_out_items": 64,
        "bijections": True,
        "label_counts": [16],
        "unfixed_share_by_query": [1, 0, 0],
        "nearest_trained_distance": 48,
        "chance": 0.25,
        "worst_phase_error": pytest.approx(0.026, abs=5e-4),
        "realisability": {
            "full": 1,
            "phasor": 1,
            "pairwise": 0.875,
            "short_at_2": pytest.approx(0.458, abs=5e-4),
            "short_at_10": pytest.approx(0.995, abs=5e-4),
            "short_at_20": 1,
        },
    }


def test_arms_have_the_published_parameter_counts():
    weights = {arm: model.initial_weights(1000) for arm, model in ARMS.items()}
    assert {arm: sum(array.size for array in w.values()) for arm, w in weights.items()} == {
        "substrate": 108,
        "mlp": 109,
        "gnn": 103,
        "transformer": 100,
        "sequential": 96,
        "mlp_large": 1348,
        "gnn_large": 703,
        "transformer_large": 1348,
        "full": 108,
        "phasor": 108,
        "pairwise": 54,
        "short": 108,
    }


def test_each_accuracy_counts_only_its_own_items():
    answers = task.labels(task.PROGRAMS)
    held_out, r1 = task.PROGRAMS.index((0, 1)), task.PROGRAMS.index((1,))
    answers[held_out, 0, :16] += 1
    answers[held_out, 1:] += 1
    answers[r1, 0] += 1
    assert task.accuracies(answers) == {
        "accuracy": 0.75,
        "train_accuracy": pytest.approx(1 - 64 / 2112),
        "r0_accuracy": 1,
        "r1_accuracy": pytest.approx(2 / 3),
        "r2_accuracy": 1,
    }


def test_pairwise_starts_from_the_same_couplings_as_full():
    full, pairwise = (ARMS[arm].initial_weights(1000) for arm in ("full", "pairwise"))
    for name in ("K", "alpha"):
        np.testing.assert_array_equal(pairwise[name], full[name])
