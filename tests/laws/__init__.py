"""What must hold on any input. A law takes a case and a seed, draws its data, and asserts.

`tests/test_laws.py` runs each on one seed, and `python -m benchmarks laws` on many.
"""

from tests.laws import rows, shapes, tables
from tests.laws.registry import LAWS

__all__ = ["LAWS", "rows", "shapes", "tables"]
