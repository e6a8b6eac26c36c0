import numpy as np
import pytest
from scipy import stats

from tests.core.studies import decide, estimate, of_samples, value

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
sides = pytest.mark.parametrize("side", ["two-sided", "greater", "less"])


def sample(n, seed, decimals=6):
    return np.random.default_rng(seed).normal(0.3, 1, n).round(decimals).tolist()


def agrees(ours, theirs):
    return ours == pytest.approx({"statistic": theirs.statistic, "p": theirs.pvalue}, rel=1e-9)


@sides
@pytest.mark.parametrize(("n", "decimals"), [(3, 6), (9, 0), (14, 0), (50, 6), (51, 6), (200, 1)])
def test_tests_agree_with_scipy_with_and_without_ties(n, decimals, side):
    a, b, c = sample(n, 1, decimals), sample(n, 2, decimals), sample(n + 4, 3, decimals)
    for call, theirs in {
        "ttest(a": stats.ttest_1samp(a, 0, alternative=side),
        "welch(a, c": stats.ttest_ind(a, c, equal_var=False, alternative=side),
        "wilcoxon(a": stats.wilcoxon(a, alternative=side),
        "spearman(a, b": stats.spearmanr(a, b, alternative=side),
    }.items():
        assert agrees(of_samples(f'{call}, alternative="{side}")', a=a, b=b, c=c), theirs), call


def difference(a, b, axis):
    return a.mean(axis) - b.mean(axis)


@sides
@pytest.mark.parametrize(("m", "n", "decimals"), [(5, 5, 6), (7, 4, 1), (3, 9, 1)])
def test_small_permutation_tests_are_exact(m, n, decimals, side):
    a, b = sample(m, 4, decimals), sample(n, 5, decimals)
    unpaired = stats.permutation_test((a, b), difference, alternative=side)
    paired = stats.permutation_test((a,), np.mean, permutation_type="samples", alternative=side)
    assert agrees(of_samples(f'permutation(a, b, alternative="{side}")', a=a, b=b), unpaired)
    assert agrees(of_samples(f'permutation(a, alternative="{side}")', a=a), paired)


def test_large_permutation_tests_agree_with_scipy_within_sampling_error():
    a, b = sample(40, 6), sample(30, 7)
    unpaired = stats.permutation_test((a, b), difference, rng=0)
    paired = stats.permutation_test((b,), np.mean, permutation_type="samples", rng=0)
    ours = of_samples("[permutation(a, b, seed=1).p, permutation(b).p]", a=a, b=b)
    assert ours == pytest.approx([unpaired.pvalue, paired.pvalue], abs=0.03)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("norm_sf(7.5)", stats.norm.sf(7.5)),
        ("chi2_sf(3.2, 2.5)", stats.chi2.sf(3.2, 2.5)),
        ("chi2_sf(-1, 2)", 1),
        *((f"binom_sf({k}, 90, 1 / 16)", stats.binom.sf(k, 90, 1 / 16)) for k in (-1, 0, 7.5, 90)),
        ("binom_sf(0, 5, 0)", 0),
        ("holm([0.01, 0.04, 0.03, 0.005, 0.6])", [0.04, 0.09, 0.09, 0.025, 0.6]),
    ],
)
def test_tails_agree_with_scipy(expression, expected):
    assert value(expression) == pytest.approx(expected, rel=1e-10, abs=0)


def test_no_variance_gives_a_p_value_only_if_there_is_a_difference():
    assert of_samples("ttest(a)", a=[0.1] * 3) == {"statistic": None, "p": 0}
    assert of_samples("ttest(a)", a=[0, 0, 0]) is None
    assert of_samples("spearman(a, b)", a=[1, 1, 1], b=[1, 2, 3]) is None
    assert of_samples("spearman(a, -a)", a=[1, 2, 3]) == {"statistic": -1, "p": 0}


def test_tests_can_be_made_group_by_group():
    by_arm = value('welch(x(n=1) * 2, x(n=2.5), by="arm").p')
    assert by_arm[0]["value"] == value('welch(x(n=1, arm="a") * 2, x(n=2.5, arm="a")).p')


@pytest.mark.parametrize("n", [2, 37, 500])
def test_the_bootstrap_is_the_documented_recipe(n):
    a = sample(n, 8, 15)
    picks = np.random.PCG64(11).random_raw((2000, n)) % np.uint64(n)
    low, high = np.quantile(np.sort(a)[picks].mean(axis=1), [0.05, 0.95])
    ours = of_samples("bootstrap(a, resamples=2000, seed=11, level=0.9)", a=a)
    assert ours == pytest.approx({"mean": np.mean(a), "low": low, "high": high}, rel=1e-12)


def test_the_bootstrap_agrees_with_scipy_within_sampling_error():
    a = sample(60, 9)
    theirs = stats.bootstrap((a,), np.mean, method="percentile", rng=0).confidence_interval
    ours = of_samples("bootstrap(a)", a=a)
    assert (ours["low"], ours["high"]) == pytest.approx(tuple(theirs), abs=0.015)


def test_stored_verdicts_keep_their_random_draws():
    ours = of_samples("[bootstrap(a).low, permutation(a, a + 3).p]", a=list(range(20)))
    assert ours == [7.05, 0.1216]


@pytest.mark.parametrize("constant", [0, 0.1, -1e-300, 1e300])
def test_a_constant_series_gives_exactly_that_constant(constant):
    assert set(of_samples("bootstrap(a)", a=[constant] * 7).values()) == {constant}


def test_an_interval_that_ends_on_zero_ends_exactly_there():
    assert of_samples("bootstrap(a, level=0.1).low", a=[0.1, 0.2, -0.3]) == 0


def test_clusters_are_resampled_whole():
    assert value('bootstrap(x, by="arm")') == {"mean": 6, "low": 1, "high": 11}
    uneven = "trials: [{grid: {g: 0, i: 1}, metrics: x}, {grid: {g: 1, i: 1..3}, metrics: x}]\n"
    rules = estimate('bootstrap(x, by="g", level=0.2)')
    interval = decide(rules, lambda g, i: {"x": 4 * g}, uneven)["estimates"]["e"]
    assert interval == {"mean": 3, "low": 3, "high": 3}
