"""Detect the MPI launcher, and handle Open MPI's CPU binding and stop signal."""

import os
import re
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

lazy import psutil

from w2vcli.errors import warn

# MPICH and its derivatives, Open MPI, MVAPICH and Slurm. SLURM_NTASKS is set even without srun.
_SIZE_VARIABLES = "PMI_SIZE OMPI_COMM_WORLD_SIZE MV2_COMM_WORLD_SIZE SLURM_STEP_NUM_TASKS"

# The Open MPI options and environment variables that select CPUs explicitly.
_BINDING_OPTION = re.compile(
    r"bind.to|binding_policy|(cpu|slot).(set|list)|cpus.per.(proc|rank)|rank_?file|^-rf$"
    r"|\bpe(-list)?=\d",
    re.IGNORECASE,
)
_LAUNCHERS = ("mpirun", "mpiexec", "orterun", "orted", "prte")


def get_launched_process_count() -> tuple[int, str]:
    """Return the process count and its environment variable, also set in an srun shell."""
    for name in _SIZE_VARIABLES.split():
        if (value := os.environ.get(name, "")).isdecimal():
            return int(value), name
    return 1, ""


class Binding(NamedTuple):
    """By default Open MPI binds each rank to one core or socket, which limits its threads."""

    launcher_cpus: set[int]  # the launcher's own affinity, as set by a scheduler or taskset
    is_explicit: bool | None  # requested by the user; None if undetectable on this host


def _is_binding_explicit(launcher_command: list[str]) -> bool | None:
    """Open MPI 4 exports its options as variables. In 5 they are only in mpirun's arguments."""
    prefixes = ("OMPI_MCA_", "PRTE_MCA_")
    variables = [f"{key}={value}" for key, value in os.environ.items() if key.startswith(prefixes)]
    is_mpirun = os.path.basename(launcher_command[0]) == "prterun"
    if any(map(_BINDING_OPTION.search, variables + launcher_command * is_mpirun)):
        return True
    return False if is_mpirun or "OMPI_MCA_orte_bound_at_launch" in os.environ else None


def get_open_mpi_binding() -> Binding | None:
    """Return None unless Open MPI's launcher set this process's CPU affinity."""
    if not (hasattr(os, "sched_getaffinity") and "OMPI_COMM_WORLD_SIZE" in os.environ):
        return None
    with suppress(psutil.Error, OSError):
        for parent in psutil.Process().parents():
            cpus = os.sched_getaffinity(parent.pid)
            if parent.name().startswith(_LAUNCHERS):
                return Binding(cpus, _is_binding_explicit(parent.cmdline()))
            if cpus != os.sched_getaffinity(0):  # a wrapper script set the affinity
                break
    return None


def undo_default_binding(rank: int, gather: Callable[[bool | None], list[bool | None]]) -> None:
    """Widen the affinity to the launcher's, if any rank can tell that the binding is a default."""
    binding = get_open_mpi_binding()
    is_explicit_values = set(gather(binding and binding.is_explicit)) - {None}
    if binding is None or binding.launcher_cpus <= os.sched_getaffinity(0):
        return
    if is_explicit_values == {False}:
        os.sched_setaffinity(0, binding.launcher_cpus)
    elif not is_explicit_values and rank == 0:
        warn(
            f"Open MPI bound this rank to {len(os.sched_getaffinity(0))} of "
            f"{len(binding.launcher_cpus)} CPUs; to use them all, give mpirun --bind-to none"
        )


def create_stop_event() -> threading.Event:
    """Return an event that is set when Open MPI starts to stop the job. It sends SIGCONT, SIGTERM
    a second later and SIGKILL within another second, so a save should not wait for SIGTERM."""
    event = threading.Event()
    if "OMPI_COMM_WORLD_SIZE" in os.environ:
        signal.signal(signal.SIGCONT, lambda *_: event.set())
    return event
