from types import SimpleNamespace

import numpy as np
import pytest

from kyma import task
from kyma.arms import ARMS
from kyma.training import answers
from kyma.trial import run


@pytest.fixture
def trial(tmp_path):
    def make(arm="mlp", seed=1000, watts=None):
        curve = {}
        return SimpleNamespace(
            params={"arm": arm, "seed": seed},
            dir=tmp_path,
            host=SimpleNamespace(watts=watts),
            log=lambda step, loss: curve.update({step: loss}),
            curve=curve,
        )

    return make


def test_the_mlp_repeats_its_published_accuracies(trial):
    # Published by the authors of anulum/scpn-quantum-control. Unlike the substrate, this model is
    # steady under rounding, so it pins the split, the draws and the optimiser.
    results = [run(trial(seed=seed)) for seed in range(5)]
    published = [0.3125, 0.25, 0.25, 0.1875, 0.28125]
    assert [r["accuracy"] for r in results] == pytest.approx(published, abs=1 / 64)
    assert np.mean([r["train_accuracy"] for r in results]) == pytest.approx(0.677, abs=0.003)


def test_the_curve_runs_from_the_first_epoch_to_the_last(trial):
    substrate = trial("substrate")
    metrics = run(substrate)
    assert (min(substrate.curve), max(substrate.curve)) == (0, 2999)
    assert substrate.curve[2999] == metrics["train_loss"]
    assert min(substrate.curve.values()) < substrate.curve[0] / 2


def test_the_saved_weights_give_the_reported_accuracies(trial, tmp_path):
    metrics = run(trial())
    with np.load(tmp_path / "weights.npz") as saved:
        rescored = task.accuracies(answers(ARMS["mlp"], dict(saved), task.PROGRAMS))
    assert rescored.items() <= metrics.items()


def test_a_seed_gives_the_same_weights_whatever_ran_before(trial, tmp_path):
    def weights(arm, seed):
        run(trial(arm, seed))
        return (tmp_path / "weights.npz").read_bytes()

    first = weights("substrate", 1000)
    assert weights("substrate", 1001) != first
    assert weights("full", 1000) == first


def test_the_energy_proxy_exists_only_with_declared_watts(trial):
    assert run(trial())["energy_proxy_joules"] is None
    assert run(trial(watts=190))["energy_proxy_joules"] > 0


def test_an_unknown_arm_is_refused_with_the_choices(trial):
    with pytest.raises(ValueError, match=r"no arm 'lstm'\. Choose from: substrate, mlp"):
        run(trial("lstm"))
