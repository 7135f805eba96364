"""Each law holds on one seed. `python -m benchmarks laws` runs many more."""

import pytest

from tests.laws import LAWS


@pytest.mark.filterwarnings("ignore::sklearn_tame.exceptions.TameWarning")
@pytest.mark.parametrize("name", LAWS)
def test_law(name):
    LAWS[name](0)
