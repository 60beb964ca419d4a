"""Error handling for an MPI rank: a failure stops all ranks, and only one prints the message."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

from w2vcli.cli.display import print_message
from w2vcli.cli.exit import describe_error
from w2vcli.system.mpi import MpiJob, RankError


@contextmanager
def open_mpi_job() -> Iterator[MpiJob]:
    mpi_job = MpiJob()
    try:
        try:
            mpi_job.undo_default_binding()
            yield mpi_job
            mpi_job.barrier()
        except RankError:
            raise
        except Exception as error:
            message, status = describe_error(error)
            mpi_job.report_failure(message, status)
            print_message(f"rank {mpi_job.rank}: {message}")
            mpi_job.abort(status)
    except RankError as failure:
        if not mpi_job.rank:
            print_message(str(failure))
        mpi_job.finalize()
        raise click.exceptions.Exit(failure.exit_status) from None
    mpi_job.finalize()
