"""The cgroup v1 and v2 limits that containers, batch jobs and systemd units set."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MEMBERSHIP_PATH = Path("/proc/self/cgroup")
ROOT = Path("/sys/fs/cgroup")

# (limit file, usage file, prefix of the hierarchical totals in memory.stat)
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.high", "memory.current", ""),  # above it, the kernel throttles the group heavily
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
# The kernel reclaims these before an OOM kill. They exclude tmpfs files.
_RECLAIMABLE = ("active_file", "inactive_file", "slab_reclaimable")


def _iter_directories(controller: str) -> Iterator[Path]:
    """Yield the directories of this process's cgroup and its ancestors, whose limits also apply.
    Some may not exist, since a container sees its own cgroup as the root."""
    with suppress(OSError):  # only Linux has cgroups
        for line in MEMBERSHIP_PATH.read_text(errors="surrogateescape").splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group_path = Path(group.lstrip("/"))
                mount = ROOT / controllers  # such as "cpu,cpuacct"; "cpu" is the fallback
                mount = mount if mount.exists() else ROOT / controller
                yield from (mount / directory for directory in (group_path, *group_path.parents))


def _read_fields(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def iter_cpu_quotas() -> Iterator[float]:
    """Yield the quota, in CPUs, of each cgroup that has one."""
    for directory in _iter_directories("cpu"):
        names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        fields = [field for name in names for field in _read_fields(directory / name)]
        if len(fields) == 2 and fields[0].isdecimal():  # no quota is "max" or -1
            yield int(fields[0]) / int(fields[1])


def iter_free_memory(process_usage: int) -> Iterator[int]:
    """Yield the free bytes under each limit. `process_usage` replaces a missing usage file."""
    for directory in _iter_directories("memory"):
        for limit_file, usage_file, prefix in _MEMORY_FILES:
            limit, usage = (_read_fields(directory / name) for name in (limit_file, usage_file))
            if limit and limit[0].isdecimal():
                fields = _read_fields(directory / "memory.stat")
                stats = dict(zip(fields[::2], fields[1::2], strict=False))
                cached = sum(int(stats.get(prefix + name, 0)) for name in _RECLAIMABLE)
                # Version 1 also reports the limits of parents that a container cannot see.
                inherited = int(stats.get("hierarchical_memory_limit", limit[0]))
                used = int(usage[0]) - cached if usage else process_usage
                yield max(min(int(limit[0]), inherited) - used, 0)
