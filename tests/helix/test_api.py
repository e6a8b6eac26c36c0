import math

import jax.numpy as jnp
import numpy as np
import pytest

import helix

GOAL = np.array([[3.0, -1.0], [0.5, 2.0], [-4.0, 0.0]])


def test_a_traced_cost_is_minimised_on_a_mixed_product():
    curvature = np.array([1.0, 0.5, 0.0])
    result = helix.minimise(
        lambda point: jnp.sum(helix.distance(point, GOAL, curvature) ** 2),
        helix.Space(3, 2, curvature),
        budget=20_000,
        settings=helix.Settings(pull=0.1),
    )
    np.testing.assert_allclose(result.point, GOAL, atol=0.15)
    assert result.history[-1] == result.cost < result.history[0]


def test_a_plain_python_cost_sees_every_counted_candidate_in_float64():
    seen = []

    def cost(point):
        value = math.nan if float(point[0, 0]) < 0 else math.dist(point.flat, GOAL.flat)
        seen.append((value, point))
        return value

    result = helix.minimise(cost, helix.Space(3, 2, horizon=1), budget=1000, block=2)
    assert len(seen) == result.evaluations == 960
    values = [value for value, _ in seen]
    assert np.isnan(values).any()
    assert result.found_at - 1 == np.nanargmin(values)
    assert result.cost == np.nanmin(values)
    np.testing.assert_array_equal(result.point, seen[result.found_at - 1][1])
    # A corner lies at most one radius beyond the horizon.
    assert 1 < max(np.arcsinh(np.linalg.norm(point, axis=1)).max() for _, point in seen) <= 1.5


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: helix.Space(2, 2, curvature=-1), "c ≥ 0"),
        (lambda: helix.Space(2, 2, curvature=[1, 1, 1]), "one for each factor"),
        (lambda: helix.Space(2, 2, curvature=100), "horizon·√curvature"),
        (lambda: helix.Settings(epsilon=0), "epsilon"),
        (lambda: helix.minimise(jnp.sum, helix.Space(2, 2), 50), "scores 96 candidates"),
        (lambda: helix.minimise(jnp.sum, helix.Space(2, 2), 500, block=3), "block"),
        (lambda: helix.minimise(jnp.abs, helix.Space(2, 2), 500), "one number"),
    ],
)
def test_bad_input_is_refused_with_its_cause(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
