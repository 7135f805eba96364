"""The limits of a container, and a cache of compiled code that cannot be used."""

import os
import subprocess
import sys

import pytest

from sklearn_tame._core.runtime.memory import control_group_limits

GROUPS = {
    "a container": ("0::/", {"memory.max": "2000"}),
    "a job under a limit": (
        "0::/job/step",
        {"job/memory.max": "2000", "job/step/memory.max": "max"},
    ),
    "version 1": ("5:cpu:/\n4:memory:/docker/1f", {"memory/memory.limit_in_bytes": "2000"}),
}


@pytest.mark.parametrize("name", GROUPS)
def test_a_control_group_limits_the_memory(tmp_path, name):
    assert control_group_limits(tmp_path) == []
    groups, limits = GROUPS[name]
    files = {f"sys/fs/cgroup/{path}": text for path, text in limits.items()}
    for path, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text + "\n")
    assert control_group_limits(tmp_path) == [2000]


def test_a_damaged_cache_of_compiled_code_is_no_error(tmp_path):
    program = (
        "import numpy; from sklearn_tame._layout.repulsion import exact_repulsion as push;"
        "assert push(numpy.eye(2))[0, 0] > 0"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    files = list(tmp_path.rglob("*.nb?"))
    assert files
    for file in files:
        file.write_bytes(b"")
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
