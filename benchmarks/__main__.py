"""Run the named benchmarks, or all of them: python -m benchmarks [name ...]."""

import argparse
import importlib
import os

import sklearn

NAMES = [
    "tables",
    "labels",
    "pictures",
    "graphs",
    "shapes",
    "meshes",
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
    names = parser.parse_args().names
    print(f"{os.cpu_count()} cores, scikit-learn {sklearn.__version__}")
    for name in names:
        module = importlib.import_module(f"benchmarks.{name}")
        print(f"\n## {name}\n\n{module.__doc__}")
        module.main()
