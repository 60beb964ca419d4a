"""Print English training text from the standard library's docstrings and help topics."""

import ast
import re
import sys
import sysconfig
import warnings
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

SKIPPED_DIRECTORIES = {"site-packages", "dist-packages", "test", "tests", "idle_test", "encodings"}
DOCUMENTED_NODES = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def iter_docstrings() -> Iterator[str]:
    """The sources are parsed, not imported: some imports have side effects."""
    library = Path(sysconfig.get_path("stdlib"))
    for path in sorted(library.rglob("*.py")):
        if SKIPPED_DIRECTORIES.isdisjoint(path.relative_to(library).parts):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, DOCUMENTED_NODES):
                    yield ast.get_docstring(node) or ""


def main() -> None:
    warnings.simplefilter("ignore")
    for text in (*topics.values(), *iter_docstrings()):
        for paragraph in re.split(r"\n\s*\n", text):
            words = re.findall(r"[a-z]+", paragraph.lower())
            if len(words) >= 4 and ">>>" not in paragraph:
                sys.stdout.write(" ".join(words) + "\n")


if __name__ == "__main__":
    main()
