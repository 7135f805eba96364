"""The laws of the test suite, on many seeds: python -m benchmarks.laws [FIRST LAST [PATTERN]]."""

import re
import sys
import warnings
from collections import defaultdict

from joblib import Parallel, delayed

from benchmarks.report import table
from tests.laws import LAWS


def holds(name, seed):
    with warnings.catch_warnings(action="ignore"):
        try:
            LAWS[name](seed)
        except Exception:
            return False
    return True


def main(first=1, last=20, pattern=""):
    seeds, cases = range(int(first), int(last) + 1), defaultdict(list)
    for name in filter(re.compile(pattern).search, LAWS):
        cases[name.partition("[")[0]] += [(name, seed) for seed in seeds]

    def rows():
        for law, runs in cases.items():
            results = Parallel(-1)(delayed(holds)(*run) for run in runs)
            failed = [
                f"{name[len(law) + 1 : -1]} {seed}".strip()
                for (name, seed), ok in zip(runs, results, strict=True)
                if not ok
            ]
            yield law.replace("_", " "), len(runs), len(failed), ", ".join(failed[:12])

    table(["law", "runs", "failures", "their cases and seeds"], rows())


if __name__ == "__main__":
    main(*sys.argv[1:])
