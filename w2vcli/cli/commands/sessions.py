"""`w2v sessions`."""

import re
from decimal import Decimal
from typing import Any

import click

from w2vcli.cli.context import CommonOptions, open_command_context
from w2vcli.cli.options import Command, flag, make_converter, memory_option, table_options
lazy from w2vcli.files.corpus_files import require_pyarrow
lazy from w2vcli.files.inputs import find_sources
lazy from w2vcli.text import sessions as logs

_UNIT_MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_UNIT_MILLISECONDS |= {"sec": 1000, "min": 60_000, "w": 7 * _UNIT_MILLISECONDS["d"]}
_DURATION_PART = rf"(\d+\.?\d*) ?({'|'.join(sorted(_UNIT_MILLISECONDS, key=len, reverse=True))})"


def _parse_gap(text: str) -> tuple[int, bool]:
    """Return (nanoseconds, whether `text` has a unit)."""
    is_unitless = text[-1:].isdecimal()
    pattern = _DURATION_PART if is_unitless else f"({_DURATION_PART} ?)+"
    if not re.fullmatch(pattern, text := text + "s" * is_unitless):
        raise ValueError(text)
    parts = re.findall(_DURATION_PART, text)
    milliseconds = sum(Decimal(number) * _UNIT_MILLISECONDS[unit] for number, unit in parts)
    return int(milliseconds * 10**6), not is_unitless


@click.command(cls=Command)
@click.argument("events", nargs=-1, required=True)
@click.option("--key", required=True, metavar="COLUMN", help="The column to group events by.")
@click.option("--item", required=True, metavar="COLUMN", help="The column that supplies the words.")
@click.option("--time", metavar="COLUMN", help="The timestamp column.  [default: file order]")
@click.option(
    "--gap",
    metavar="TIME",
    callback=make_converter(_parse_gap, "a duration, such as 90s, 30m, 12h or 7d"),
    help="Start a new line after a longer gap than this, such as 30m.",
)
@click.option("--since", metavar="T", help="Keep only events at or after this time.")
@click.option("--until", metavar="T", help="Keep only events before this time.")
@click.option("--timezone", metavar="ZONE", help="For times without a zone.  [default: UTC]")
@click.option("--time-format", metavar="FORMAT", help="As for strptime, such as '%d/%m/%Y %H:%M'.")
@click.option(
    "--drop-last",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Omit the last N items of each line, and any line that becomes empty.",
)
@click.option("--save-keys", metavar="FILE", help="Write the key of each line, in the same order.")
@flag("output", "-o", default="-", metavar="FILE", help="Where to write the lines.")
@memory_option
@table_options
def sessions(
    events: tuple[str, ...],
    gap: tuple[int, bool] | None,
    save_keys: str | None,
    output: str,
    memory: int | None,
    common: CommonOptions,
    **overrides: Any,
) -> None:
    """Turn an event log into training text.

    It writes one line for each key, with its items in time order and ties in the order of the
    files. EVENTS is JSON Lines, CSV, TSV or Parquet, and may be larger than memory. Times are ISO
    text, numbers or Parquet timestamps.

    \b
    Examples:
      w2v sessions orders.csv --key order --item product -o baskets.txt
      w2v sessions logs/ --key user --item song --time at --gap 30m --until 2024-06-01
    """
    require_pyarrow("sessions", common.thread_count)
    settings = logs.SessionSettings(
        gap=gap and logs.Gap(*gap), table_format=common.table_format, **overrides
    )
    sources = find_sources(events, common.encoding)
    paths = [output, save_keys]
    with open_command_context(common, sources, paths, streamed=output) as (outputs, progress):
        write_keys = None if save_keys is None else outputs[save_keys].write
        lines = logs.build_sessions(
            sources, settings, common.thread_count, progress, memory, write_keys
        )
        outputs[output].write(lines)
