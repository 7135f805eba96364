"""Each law holds on a few seeds. `python -m benchmarks laws` runs many more."""

import pytest

from tests.laws import LAWS

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.more_seeds) for seed in (7, 18))]


@pytest.mark.filterwarnings("ignore::sklearn_tame.exceptions.TameWarning")
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", LAWS)
def test_law(name, seed):
    LAWS[name](seed)
