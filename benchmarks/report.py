"""Print results as Markdown tables, and time work in a process of its own."""

import re
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

# The tables that have been printed since the list was last cleared.
TABLES = []


def table(header, rows):
    """Print each row as soon as it is known."""
    lines = ["| " + " | ".join(header) + " |", "|---" * len(header) + "|"]
    print("", *lines, sep="\n", flush=True)
    for row in rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        lines.append("| " + " | ".join(cells) + " |")
        print(lines[-1], flush=True)
    TABLES.append("\n".join(lines) + "\n")


def rewritten(page, name, tables, version):
    """Return the page with new tables in the section of that name, and their version."""
    section = re.search(rf"(?msi)^## {name}\n.*?(?=^## |\Z)", page)[0]
    texts = re.split(r"(?m)(?:^\|.*\n)+", section)
    if len(texts) > len(tables) + 1:
        raise ValueError(f"{name} gave {len(tables)} tables, and its section has {len(texts) - 1}.")
    texts += ["\n"] * (len(tables) + 1 - len(texts))
    new = "".join(text + each for text, each in zip(texts, [*tables, ""], strict=True))
    return page.replace(section, re.sub(r"(?<=Measured with version )\d+(\.\d+)+", version, new))


def timed(function, *args):
    start = time.perf_counter()
    result = function(*args)
    return result, time.perf_counter() - start


def peak_gigabytes():
    """Return this process's peak resident memory, on Linux. getrusage would count its parent's."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9


def isolated(function, *args):
    """Call a function in a fresh process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *args).result()
