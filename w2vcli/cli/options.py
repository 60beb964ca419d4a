"""Options that several commands share, and the guard against mistyped flags."""

import re
from collections.abc import Callable
from functools import wraps
from itertools import islice
from typing import Any, get_args
lazy from difflib import get_close_matches

import click

from w2vcli.cli.context import CommonOptions
from w2vcli.settings import Formula, Quoting, SubsampleSettings, TableFormat, VocabularySettings

type Callback = Callable[..., Any]
type Decorator = Callable[[Callback], Callback]

HELP_OPTIONS = {"help_option_names": ["-h", "--help"]}
_TABLE_OPTIONS = ("delimiter", "no_header", "quoting")
# Repeating an option with one of these metavars is an error. For other options, the last wins.
_UNREPEATABLE_METAVARS = ("FILE", "COLUMN", "NAME", "TEXT", "T", "FORMAT", "ZONE")


def flag(name: str, *aliases: str, **attributes: Any) -> Decorator:
    """An option in GNU spelling and in word2vec.c's: `--min-count` and `-min-count`."""
    return click.option(f"--{name}", f"-{name}", *aliases, show_default=True, **attributes)


class Command(click.Command):
    """Rejects what Click would misparse: `-ouput v.bin` as `-o uput`, `-o -binary 1`, and a
    repeated path or column. It also parses `-o=v.bin` as `-o v.bin`."""

    def __init__(self, *args: Any, **attributes: Any) -> None:
        super().__init__(*args, **attributes)
        for param in self.params:  # enable path completion; the commands validate the paths
            is_argument = isinstance(param, click.Argument) and param.name != "words"
            if is_argument or param.metavar in ("FILE", "DIR"):
                param.type = click.Path(readable=False)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:  # for completion
            return super().parse_args(ctx, args)
        options = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        takes_value = {name: not option.is_flag for option in options for name in option.opts}
        option_by_name = {name: option for option in options for name in option.opts}
        # In `word2vec` and `word2phrase` the first of two repeated flags wins, as in the C tools.
        first_wins, normalized = ctx.parent is None, []
        values: dict[str | None, list[str]] = {}
        remaining = iter(args)
        for arg in remaining:
            name, equals, value = arg.partition("=")
            group = [arg]
            if arg == "--":
                group += remaining
            elif name in takes_value:
                option = option_by_name[name]
                if takes_value[name]:
                    group = [name, *([value] if equals else islice(remaining, 1))]
                    if not equals and len(group) > 1 and group[1] in takes_value:
                        raise click.UsageError(
                            f"{name} needs a value, but an option follows it", ctx
                        )
                if first_wins and option.name in values:
                    continue
                is_unique = option.metavar in _UNREPEATABLE_METAVARS and option.type.name != "float"
                is_repeated = values.setdefault(option.name, group[1:]) != group[1:]
                if is_repeated and is_unique and not option.multiple:
                    raise click.UsageError(f"{name} is given twice; give only one", ctx)
            elif arg.startswith("-") and arg != "-" and not _is_short_form(arg, takes_value):
                raise _make_option_error(name, list(takes_value), ctx)
            normalized += group
        return super().parse_args(ctx, normalized)


def _is_short_form(arg: str, takes_value: dict[str, bool]) -> bool:
    """Match combined switches (`-vq`), or a short option joined to a number or `-` (`-o-`)."""
    if takes_value.get(arg[:2]):
        return arg[2:].isdigit() or arg[2:] == "-"
    return all(takes_value.get(f"-{letter}") is False for letter in arg[1:])


def _make_option_error(name: str, known: list[str], context: click.Context) -> click.UsageError:
    # Where an option has both spellings, suggest the one that the user was typing.
    ordered = sorted(known, key=lambda other: other.startswith("--") == name.startswith("--"))
    spellings = {other.lstrip("-"): other for other in ordered}
    matches = get_close_matches(name.lstrip("-").lower(), spellings, n=1)
    hint = f"; did you mean {spellings[matches[0]]}?" if matches else ""
    return click.UsageError(f"no such option: {name}{hint}", context)


def stack_options(*decorators: Decorator) -> Decorator:
    def decorate(function: Callback) -> Callback:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def make_converter(
    parse: Callable[[str], object], expected: str
) -> Callable[[click.Context, click.Parameter, str | None], object]:
    """Return a Click callback that applies `parse`. `expected` describes a valid value."""

    def convert_value(_ctx: click.Context, _param: click.Parameter, text: str | None) -> object:
        try:
            return None if text is None else parse(text)
        except ValueError, ArithmeticError:
            raise click.BadParameter(f"{text!r} is not {expected}") from None

    return convert_value


def _parse_byte_size(text: str) -> int:
    match = re.fullmatch(r"(\d+\.?\d*) ?([KMGT]?)(I?B)?", text.upper())
    if not match:
        raise ValueError(text)
    return int(float(match[1]) * (1 << 10 * " KMGT".index(match[2] or " ")))


memory_option = click.option(
    "--memory",
    metavar="SIZE",
    callback=make_converter(_parse_byte_size, "a size, such as 300M or 4G"),
    help="Memory for counting and sorting; the rest spills to --tmp-dir.  "
    "[default: half of what is available]",
)


def min_count_option(default: int) -> Decorator:
    return flag("min-count", default=default, metavar="N", help="Drop words that occur less often.")


debug_option = flag("debug", type=int, metavar="N", help="1 or 2 is -v; 0 hides the progress bar.")
max_vocab_option = flag("max-vocab", type=int, metavar="K", help="Keep the K most frequent words.")
read_vocab_option = flag("read-vocab", metavar="FILE", help="Read the vocabulary from this file.")
sample_option = flag(
    "sample", default=VocabularySettings.sample, metavar="T", help="Subsampling threshold, or 0."
)
formula_option = flag(
    "formula",
    type=click.Choice(get_args(Formula)),
    default=SubsampleSettings.formula,
    help="Use the subsampling formula of word2vec.c or of the paper.",
)
ns_exponent_option = flag(
    "ns-exponent",
    default=VocabularySettings.ns_exponent,
    metavar="X",
    help="Sample negatives in proportion to count^X.",
)


vocabulary_options = stack_options(
    min_count_option(VocabularySettings.min_count),
    max_vocab_option,
    sample_option,
    ns_exponent_option,
)


def common_options(function: Callback) -> Callback:
    """Add the options of all commands. `function` receives them as one argument, `common`."""

    @wraps(function)
    def call_with_common(*args: Any, **options: Any) -> Any:
        table = {name: options.pop(name) for name in _TABLE_OPTIONS if name in options}
        options["table_format"] = TableFormat(**table)
        common = CommonOptions(*(options.pop(name, None) for name in CommonOptions._fields))
        return function(*args, common=common, **options)

    return stack_options(
        click.option("--encoding", metavar="NAME", help="Convert the input from this encoding."),
        flag("threads", type=int, metavar="N", help="Threads.  [default: one for each usable CPU]"),
        click.option("--tmp-dir", metavar="DIR", help="For temporary files.  [default: TMPDIR]"),
        click.option("-v", "--verbose", is_flag=True, help="Print progress as plain lines."),
        click.option("-q", "--quiet", is_flag=True, help="Print no warnings and no progress bar."),
    )(call_with_common)


def table_options(function: Callback) -> Callback:
    """`common_options`, for a command that reads a table."""
    return stack_options(
        click.option(
            "--delimiter", metavar="TEXT", help="The field delimiter.  [default: detected]"
        ),
        click.option("--no-header", is_flag=True, help="Name a table's columns 1, 2, 3 and so on."),
        click.option(
            "--quoting",
            type=click.Choice(get_args(Quoting)),
            help="How a quoted field escapes a quote.  [default: detected]",
        ),
    )(common_options(function))


def corpus_options(function: Callback) -> Callback:
    """`table_options`, for a command that reads a corpus."""
    return click.option(
        "--field", metavar="NAME", help="Read this field of JSON Lines, CSV, TSV or Parquet."
    )(table_options(function))
