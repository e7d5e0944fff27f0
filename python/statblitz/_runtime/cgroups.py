"""The limits of this process's control group, as a container, Slurm or systemd sets them on Linux."""

import functools
import math
import os
import re
from pathlib import Path, PurePosixPath

_PROCESS = Path("/proc/self")


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path)


@functools.cache
def _folders(controller: str) -> list[Path]:
    """Those of our group and of the groups above it, whose limits bind us too."""
    groups = {}  # by controller; the one hierarchy of version 2 has the empty name
    for names, path in re.findall(r"^\d+:([^:\n]*):(.*)$", _read(_PROCESS / "cgroup"), re.MULTILINE):
        groups.update(dict.fromkeys(names.split(","), PurePosixPath(path)))
    folders = []
    mounts = re.findall(
        r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S* (\S+)$", _read(_PROCESS / "mountinfo"), re.MULTILINE
    )
    for root, mount, kind, options in mounts:
        name = "" if kind == "cgroup2" else controller
        if name in groups and (not name or name in options.split(",")):
            # A container may see only its own branch, mounted at the top, under the host's name for it.
            group, root = groups[name], _unescaped(root)
            parts = group.relative_to(root).parts if group.is_relative_to(root) else ()
            parts = () if ".." in parts else parts
            folders += [Path(_unescaped(mount), *parts[:depth]) for depth in range(len(parts) + 1)]
    return folders


@functools.cache
def _memory_files() -> list[Path]:
    paths = (
        folder / name for folder in _folders("memory") for name in ("memory.max", "memory.limit_in_bytes")
    )
    return [path for path in paths if os.access(path, os.R_OK)]


def memory_quota() -> float:
    """In bytes, or infinite. It is read afresh, since a running container can be resized."""
    limits = (_read(path).strip() for path in _memory_files())
    return min((int(limit) for limit in limits if limit.isdecimal()), default=math.inf)


def cpu_quota() -> float:
    """In cores, rounded up, or infinite."""
    cores = math.inf
    for folder in _folders("cpu"):
        words = " ".join(
            _read(folder / f"cpu.{name}") for name in ("max", "cfs_quota_us", "cfs_period_us")
        ).split()
        if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
            cores = min(cores, math.ceil(int(words[0]) / int(words[1])))
    return cores
