"""The setup that all commands share: inputs, outputs, temporary directory and progress."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import click

from w2vcli.cli.display import open_progress
from w2vcli.progress import Progress
from w2vcli.settings import DETECTED_FORMAT, TableFormat
lazy from w2vcli.files.corpus_files import find_corpus
lazy from w2vcli.files.inputs import Source
lazy from w2vcli.files.outputs import Output, Target, open_outputs
lazy from w2vcli.files.stored_files import find_stored_file
lazy from w2vcli.system.resources import choose_thread_count
lazy from w2vcli.system.temp_files import use_temp_directory


class CommonOptions(NamedTuple):
    """The options that all commands take."""

    encoding: str | None
    threads: int | None
    tmp_dir: str | None
    verbose: bool
    quiet: bool
    field: str | None = None  # only in commands that read a corpus
    table_format: TableFormat = DETECTED_FORMAT

    @property
    def thread_count(self) -> int:
        return choose_thread_count(self.threads)

    def find_sources(self, paths: Iterable[str]) -> list[Source]:
        return find_corpus(paths, self.encoding, self.field, self.threads, self.table_format)

    def find_file(self, path: str) -> Source:
        return find_stored_file(path, self.encoding)

    def find_model_files(self, *paths: str | None) -> list[Source]:
        """Return the files whose words are matched against the corpus's. After --encoding, only
        UTF-8 can match, so anything else is an error."""
        encoding = self.encoding and "utf-8"
        return [find_stored_file(path, encoding) for path in paths if path is not None]


def reject_repeated_stdin(*paths: str | None) -> None:
    if paths.count("-") > 1:
        raise click.UsageError("only one input can come from standard input")


@contextmanager
def open_command_context(
    common: CommonOptions,
    inputs: Sequence[Source],
    paths: Sequence[Target | str | None],
    *,
    streamed: str | None = None,
    debug: int | None = None,
    private_inputs: Sequence[Source] = (),
) -> Iterator[tuple[dict[str, Output], Progress]]:
    """Yield (outputs by path, progress).

    `streamed` is the path of an output that is written incrementally. Unless it is a regular file
    it may share the terminal (`| less`), so the bar is disabled. `debug` is word2vec.c's -debug."""
    with use_temp_directory(common.tmp_dir), open_outputs(paths, inputs, private_inputs) as outputs:
        verbose = common.verbose or bool(debug)
        allow_bar = debug != 0 and (streamed is None or outputs[streamed].is_file)
        with open_progress(verbose=verbose, quiet=common.quiet, allow_bar=allow_bar) as progress:
            yield outputs, progress
