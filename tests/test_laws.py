"""Each law holds on a few seeds. `python -m benchmarks laws` runs many more."""

import pytest

from tests.laws import LAWS


@pytest.mark.filterwarnings("ignore::sklearn_tame.exceptions.TameWarning")
@pytest.mark.parametrize("seed", [0, 7, 18])
@pytest.mark.parametrize("name", LAWS)
def test_law(name, seed):
    LAWS[name](seed)
