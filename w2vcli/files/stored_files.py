"""Vector files and checkpoints as inputs: their sidecar files and their permissions."""

import os
import re
from dataclasses import replace

from w2vcli.files.inputs import Source, find_file, read_head

CHECKPOINT_MAGIC = b"w2v checkpoint "
SIDECAR_SUFFIXES = {"npy": ".words.txt", "tsv": ".metadata.tsv"}


def get_sidecar_path(path: str, suffix: str) -> str:
    """Return the path of the word list for the matrix at `path`; `suffix` is "npy" or "tsv"."""
    stem = re.sub(r"(?i)(\.(npy|tsv))?(\.(gz|bz2|xz|zst))?\Z", "", path, count=1)
    return stem + SIDECAR_SUFFIXES[suffix]


def find_stored_file(path: str, encoding: str | None = None) -> Source:
    source = find_file(path, encoding)
    match = re.search(r"\.(npy|tsv)(\.\w+)?\Z", path.lower())
    if match and os.path.isfile(sidecar_path := get_sidecar_path(path, match[1])):
        return replace(source, sidecars=(find_file(sidecar_path),))
    is_restricted = not source.file_stat.st_mode & 0o004
    is_private = is_restricted and read_head(source).startswith(CHECKPOINT_MAGIC)
    return replace(source, is_private=is_private)
