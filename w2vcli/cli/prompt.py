"""An interactive prompt, with line editing and history."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def _redirect_stdout_to_stderr() -> Iterator[None]:
    """`input` prompts and edits on standard output, which is reserved for results."""
    saved_stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved_stdout, 1)
        os.close(saved_stdout)


def iter_prompt_lines(prompt: str) -> Iterator[bytes]:
    """Yield lines until EOF, or until EXIT as in word2vec's distance.c."""
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="surrogateescape")
    with _redirect_stdout_to_stderr(), suppress(ImportError):  # some builds of Python lack it
        import readline  # noqa: F401
    while True:
        try:
            with _redirect_stdout_to_stderr():
                line = input(prompt)
        except EOFError:
            return
        if line.strip() == "EXIT":
            return
        yield line.encode(sys.stdin.encoding, "surrogateescape")
