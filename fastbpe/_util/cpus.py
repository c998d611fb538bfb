"""How many threads this process should use."""

from __future__ import annotations

import functools
import math
import os

from fastbpe._util.storage import read_if_present

CGROUP_ROOT = "/sys/fs/cgroup"
OWN_CGROUPS = "/proc/self/cgroup"


def _fields(*path: str) -> list[bytes]:
    return (read_if_present(os.path.join(*path)) or b"").split()


def _quota_in(folder: str) -> float:
    fields = _fields(folder, "cpu.max") or _fields(folder, "cpu.cfs_quota_us") + _fields(folder, "cpu.cfs_period_us")
    if len(fields) == 2 and all(field.isdigit() and int(field) for field in fields):
        return int(fields[0]) / int(fields[1])
    return math.inf


@functools.cache
def _cgroup_quota() -> float:
    """Returns the tightest limit on the process's group or any above it, in CPUs."""
    quota = math.inf
    for line in os.fsdecode(read_if_present(OWN_CGROUPS) or b"").splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers or "cpu" in controllers.split(","):
            steps = [step for step in group.split("/") if step]
            for depth in range(len(steps) + 1):
                quota = min(quota, _quota_in(os.path.join(CGROUP_ROOT, "cpu" if controllers else "", *steps[:depth])))
    return quota


def available_cpus() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(count, _cgroup_quota()))


def default_threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(asked), available_cpus()) if asked.isdecimal() and int(asked) else available_cpus()
