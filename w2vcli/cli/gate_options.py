"""The options of the commands that have gates."""

import click

from w2vcli.cli.options import Decorator
from w2vcli.settings import MIN_COVERAGE


def gate_option(name: str, score: str, minimum: int = 0) -> Decorator:
    return click.option(
        name, type=click.FloatRange(minimum, 1), metavar="X", help=f"Exit 3 if {score} is lower."
    )


min_coverage_option = click.option(
    "--min-coverage",
    type=click.FloatRange(0, 1),
    metavar="X",
    help=f"Exit 3 if a test's coverage is lower.  [default: {MIN_COVERAGE} with any other gate]",
)
