"""Run the named benchmarks, or all of them: python -m benchmarks [--write] [name ...]."""

import argparse
import importlib
import os
from pathlib import Path

import sklearn

from benchmarks import report
from sklearn_tame import __version__

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
NAMES = [
    "pipelines",
    "tables",
    "survey",
    "serving",
    "labels",
    "pictures",
    "graphs",
    "shapes",
    "meshes",
    "rates",
    "fates",
    "jobs",
    "peers",
    "growth",
    "costs",
    "throughput",
    "cluster",
    "accuracy",
    "defaults",
    "theorems",
    "laws",
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help=", ".join(NAMES))
    parser.add_argument("--write", action="store_true", help=f"put the tables in {PAGE.name}")
    arguments = parser.parse_args()
    print(f"{os.cpu_count()} cores, scikit-learn {sklearn.__version__}")
    for name in arguments.names:
        module = importlib.import_module(f"benchmarks.{name}")
        print(f"\n## {name}\n\n{module.__doc__}")
        report.TABLES.clear()
        module.main()
        if arguments.write and report.TABLES:
            page = report.rewritten(PAGE.read_text("utf-8"), name, report.TABLES, __version__)
            PAGE.write_text(page, "utf-8")
