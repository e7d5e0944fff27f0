"""Limits are read from made-up copies of /proc/self and /sys/fs/cgroup."""

import math

import pytest

from statblitz._runtime import cgroups as _cgroups
from statblitz._runtime import context as _runtime
from statblitz._runtime import memory as _memory


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def forget():
        _cgroups._folders.cache_clear()
        _cgroups._memory_files.cache_clear()

    def make(groups, mounts, files):
        lines = (
            f"36 27 0:32 {root} {tmp_path}/{name} rw shared:9 - {kind} cgroup rw,{options}\n"
            for root, name, kind, options in mounts
        )
        for name, text in {"cgroup": groups, "mountinfo": "".join(lines), **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        forget()
        return _cgroups.memory_quota(), _cgroups.cpu_quota()

    monkeypatch.setattr(_cgroups, "_PROCESS", tmp_path)
    yield make
    forget()


def test_a_job_is_bound_by_the_tightest_group_above_it(machine, monkeypatch):
    files = {
        "v 2/slurm/memory.max": 2**33,
        "v 2/slurm/job:7/memory.max": 2**28,
        "v 2/slurm/job:7/task/memory.max": "max",
        "v 2/slurm/other/memory.max": 1,
        "v 2/slurm/job:7/cpu.max": "250000 100000",
        "v 2/slurm/job:7/task/cpu.max": "max 100000",
    }
    assert machine("0::/slurm/job:7/task", [("/", r"v\0402", "cgroup2", "nsdelegate")], files) == (2**28, 3)
    monkeypatch.setattr(_runtime.joblib, "cpu_count", lambda: 64)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert _runtime._usable_cores() == 3
    with pytest.raises(MemoryError, match=r"0\.3 GB"):
        _memory.require_memory(1e9, "It", "")


@pytest.mark.parametrize(("root", "own"), [("/", "docker/a/"), ("/docker/a", ""), ("/elsewhere", "")])
def test_version_1_is_read_on_a_host_and_in_a_container(machine, root, own):
    mounts = [(root, "memory", "cgroup", "memory"), (root, "cpu", "cgroup", "cpu,cpuacct")]
    mounts += [("/", "cpuset", "cgroup", "cpuset"), ("/", "unified", "cgroup2", "")]
    files = {f"memory/{own}memory.limit_in_bytes": 5000, "cpuset/cpu.max": "1 1"}
    files |= {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100}
    files |= {f"cpu/{own}cpu.cfs_quota_us": 150, f"cpu/{own}cpu.cfs_period_us": 100}
    assert machine("4:memory:/docker/a\n3:cpuset:/\n2:cpu,cpuacct:/docker/a\n0::/", mounts, files) == (
        5000,
        2,
    )


def test_without_control_groups_there_is_no_quota(machine, tmp_path, monkeypatch):
    monkeypatch.setattr(_cgroups, "_PROCESS", tmp_path / "absent")
    assert machine("", [], {}) == (math.inf, math.inf)
