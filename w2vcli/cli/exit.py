"""Run a command, and map its signals and exceptions to exit statuses and one-line errors."""

import os
import signal
import sys
import warnings
from contextlib import suppress
from types import FrameType
from typing import NoReturn

import click
lazy from click.shell_completion import shell_complete

from w2vcli.cli.display import print_message
from w2vcli.errors import OutputBusyError, W2VError, W2VWarning
from w2vcli.system.mpi_launcher import get_launched_process_count
from w2vcli.system.signals import STOP_SIGNALS


class _StopSignal(BaseException):
    """Unwinds the stack, so that threads stop and staged files are removed."""

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


def _handle_stop_signal(signal_number: int, _frame: FrameType | None) -> None:
    for signum in STOP_SIGNALS:  # a second Ctrl-C must not interrupt the cleanup
        signal.signal(signum, signal.SIG_IGN)
    raise _StopSignal(signal_number)


def _exit_by_signal(signal_number: int) -> NoReturn:
    """Shells and make abort only if the child was terminated by the signal itself."""
    signal.signal(signal_number, signal.SIG_DFL)
    os.kill(os.getpid(), signal_number)
    os._exit(128 + signal_number)  # PID 1 of a container ignores the signal


def _is_launched_without_mpi() -> bool:
    return get_launched_process_count()[0] > 1 and "mpi4py.MPI" not in sys.modules


def describe_error(error: Exception) -> tuple[str, int]:
    """Return (message, exit status)."""
    if isinstance(error, OutputBusyError) and _is_launched_without_mpi():
        hint = "or add --mpi if the processes that the launcher started should train one model"
        return f"{error}, {hint}", error.exit_status
    if isinstance(error, W2VError):
        return error.cli_message or str(error), error.exit_status
    if isinstance(error, click.UsageError):
        message = error.format_message().rstrip(".")
        hint = f"see '{error.ctx.command_path} --help'" if error.ctx else "see --help"
        return (message if message.endswith(("?", "?)")) else f"{message}; {hint}"), 2
    if isinstance(error, MemoryError):
        return "out of memory; raise the memory limit, or use a smaller model", 1
    if isinstance(error, OSError | OverflowError):
        return str(error), 1
    return f"unexpected {error!r}; please report it, with the output under W2V_TRACEBACK=1", 1


def _invoke_command(command: click.Command, name: str, defaults: dict[str, object]) -> int:
    if request := os.environ.get(variable := f"_{name.upper()}_COMPLETE"):
        return shell_complete(command, {}, name, variable, request)
    # Not command.main(), which turns a closed pipe into status 1 and prints errors in three lines.
    try:
        with command.make_context(name, sys.argv[1:], default_map=defaults) as context:
            command.invoke(context)
    except click.exceptions.Exit as exit_request:
        return exit_request.exit_code
    except click.exceptions.NoArgsIsHelpError as usage:
        usage.show()
        return usage.exit_code
    except BrokenPipeError:
        _exit_by_signal(signal.SIGPIPE)
    except Exception as error:
        if os.environ.get("W2V_TRACEBACK"):
            raise
        message, status = describe_error(error)
        print_message(message)
        return status
    return 0


def run_command(command: click.Command, name: str, **defaults: object) -> NoReturn:
    # No command needs BLAS's thread pool, which is slow to start and competes with the workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its default retains more
    warnings.simplefilter("ignore")
    warnings.simplefilter("always", W2VWarning)
    warnings.showwarning = lambda message, *_, **__: print_message(f"warning: {message}")
    try:
        for signum in STOP_SIGNALS:
            if signal.getsignal(signum) != signal.SIG_IGN:  # as under nohup
                signal.signal(signum, _handle_stop_signal)
        status = _invoke_command(command, name, defaults)
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, AttributeError):
                stream.flush()
        if "mpi4py.MPI" in sys.modules:  # MPICH disconnects from its launcher in an exit handler
            sys.exit(status)
        # All outputs are closed, so skip the slow interpreter shutdown.
        os._exit(status)
    except _StopSignal as stop:
        _exit_by_signal(stop.signal_number)
