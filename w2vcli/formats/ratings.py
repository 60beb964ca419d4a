"""Word-similarity sets: two words and a score in each row."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise, zip_longest
from statistics import fmean, mode
from typing import NamedTuple
from unicodedata import normalize

from w2vcli.errors import W2VError, warn
from w2vcli.files.inputs import Source, end_last_line, normalize_newlines, read_text
from w2vcli.files.tables.blocks import format_field_list
from w2vcli.files.tables.delimited import DelimitedFile, Row
from w2vcli.settings import DETECTED_FORMAT, TableFormat

_WORD_NAME = re.compile(r"(word|w|term|item|token|concept|entity) ?[12ab]")
_PAIRED_NAME = re.compile(r"(?!pos|tag|context|sentence|annotator|rater)[^\W\d]+ ?[12]")
# In priority order: the first pattern that matches any column name is used.
_SCORE_NAMES = (
    re.compile(r"((human|score|rating|similarity) )?(mean|avg|average|gold)( (score|rating))?"),
    re.compile(r"(sim(ilarity|lex|verb)?|rel(atedness)?|ratings?|scores?|human)( ?\d{3,}| score)?"),
)
_RATER_NAME = re.compile(r"(r|a|rater|annotator|judge|subject|participant|rating|score) ?\d\d?")
_TAG = re.compile(r"[a-z]|(noun|verb|adjective|adverb)s?|ad[jv]", re.IGNORECASE)
_MEAN_TOLERANCE = 0.051  # the rounding error of a mean with one decimal


class Rating(NamedTuple):
    first: str
    second: str
    score: float


def _parse_number(cell: str) -> float | None:
    try:
        number = float(normalize("NFKC", cell).replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith("#")


def _is_rated(row: Row) -> bool:
    has_number = any(_parse_number(cell) is not None for cell in row.cells)
    return row.width > 2 and has_number and not _is_comment(row)


def _find_named_columns(header: Sequence[str]) -> tuple[list[int], list[int]]:
    """Return the columns that are named as words, and those whose mean is the score."""
    names = [" ".join(re.findall(r"[^\W_]+", name.lower())) for name in header]

    def find_matches(pattern: re.Pattern[str]) -> list[int]:
        return [i for i, name in enumerate(names) if pattern.fullmatch(name)]

    paired, raters = find_matches(_PAIRED_NAME), find_matches(_RATER_NAME)
    words = find_matches(_WORD_NAME) or [i for i in paired if i not in raters]
    scores = next(filter(None, map(find_matches, _SCORE_NAMES)), [])
    return words, (scores if len(scores) == 1 else []) if scores else raters


def _is_mean(index: int, numbers: dict[int, float | None]) -> bool:
    others = [number for i, number in numbers.items() if i != index and number is not None]
    return len(others) > 1 and abs((numbers.get(index) or 0) - fmean(others)) <= _MEAN_TOLERANCE


def _find_columns(rows: list[Row], header: list[str]) -> tuple[list[int], list[int]]:
    """Return the columns of the words and of the score: by `header`, or else by their cells."""
    words, scores = _find_named_columns(header)
    transposed = zip_longest(*(row.cells for row in rows), fillvalue="")
    columns = {
        i: cells for i, cells in enumerate(transposed) if 2 * sum(map(bool, cells)) > len(rows)
    }
    numbers = {i: [n for n in map(_parse_number, columns[i]) if n is not None] for i in columns}
    for i in list(columns):
        is_unnamed = i < len(header) and header[i].partition(": ")[0] in ("", "Unnamed")  # pandas'
        if is_unnamed or (not i and {b - a for a, b in pairwise(numbers[0])} == {1}):
            del columns[i]  # row numbers
    numeric = [i for i in columns if 2 * len(numbers[i]) > sum(map(bool, columns[i]))]
    if not words:
        words = [i for i in columns if i not in numeric]
        if len(words) > 2:  # skip part-of-speech tags, sentences and remarks after the score
            end = next((i for i in numeric if i > words[1]), math.inf)
            words = [i for i in words if i < end and not all(map(_TAG.fullmatch, columns[i]))]
            words = [i for i in words if fmean(len(cell.split()) for cell in columns[i]) <= 5]
        elif len(words) < 2 and len(others := sorted({*columns} - {*scores})) == 3 - len(scores):
            words = others[:2]  # numeric item IDs
    if scores or len(words) != 2:
        return words, scores
    scores = [i for i in numeric if i not in words]
    if len(scores) > 1 and scores[0] > words[1]:  # individual ratings and their mean
        table = [
            dict(enumerate(map(_parse_number, row.cells[scores[0] :]), scores[0])) for row in rows
        ]
        fractional = [i for i in scores if any(number % 1 for number in numbers[i])]
        means = [i for i in scores if all(_is_mean(i, row) for row in table)]
        scores = means or (fractional if fractional == scores[:1] else scores)
    return words, scores if len(scores) == 1 else []


def _find_header(rows: list[Row]) -> Row | None:
    """Return the first row that names the columns, or else one with no number above the data."""
    start = next(i for i, row in enumerate(rows) if _is_rated(row))
    for row in rows[: start + 1]:
        words, scores = _find_named_columns(row.cells)
        is_aligned = row.delimiter != b" " or row.width == rows[start].width
        if is_aligned and len(words) == 2 and (scores or not _is_rated(row)):
            return row
    row = rows[start]
    if row.cells[row.cells[0] == "" :][:3] == ["0", "1", "2"]:  # pandas' names
        return row
    above = rows[start - 1]
    is_header = start and above.width == row.width and not _is_comment(above)
    return above if is_header and _find_named_columns(above.cells)[1] else None


def read_ratings(source: Source, table_format: TableFormat = DETECTED_FORMAT) -> list[Rating]:
    """Rows that lack a word or a score are skipped, with a warning."""
    chunks = end_last_line(normalize_newlines(read_text(source)))
    file = DelimitedFile(source.name, chunks, table_format)
    tables = file.list_top_rows([b"\t", b";", b",", b"|", b" "])
    rated_counts = [sum(map(_is_rated, rows)) for rows in tables]
    if not max(rated_counts):
        raise W2VError(
            f"{source.name}: has no rows with columns for two words and a score; separate them "
            "with tabs, commas, semicolons or spaces, or set --delimiter"
        )
    sample = next(t for t, n in zip(tables, rated_counts, strict=True) if 2 * n > max(rated_counts))
    header = None if table_format.no_header else _find_header(sample)
    start = header.end_line if header else next(row.line for row in sample if row.width > 1)
    blocks = file.read_blocks(sample[0].delimiter, start)
    rows = [row for b in blocks for row in b.iter_rows() if row.width and not _is_comment(row)]
    rated = [row for row in rows if _is_rated(row)][: len(sample)]
    names = header.cells if header else []
    if (
        rated
        and header
        and all(row.width == len(names) + 1 and row.cells[0].isdecimal() for row in rated)
    ):
        names = ["", *names]  # R does not name its column of row numbers
    words, scores = _find_columns(rated, names)
    if len(words) != 2 or not scores:
        formatted = format_field_list((header or (rated or sample)[0]).cells)
        raise W2VError(
            f"{source.name}: cannot infer which of the columns {formatted} "
            f"contain the {'score' if len(words) == 2 else 'two words'}; add a header that names "
            "them word1, word2 and score, and rename any similar columns"
        )
    # A stray comma or space, as in 7,5 or "route 66", shifts a number past the last column.
    width = len(names) or mode(row.width for row in rated)
    may_shift = sample[0].delimiter in b", " and (bool(names) or scores[-1] == width - 1)
    ratings, skipped = [], []
    for row in rows:
        cells = defaultdict(str, enumerate(row.cells))
        first, second = (cells[i] for i in words)
        numbers = [number for i in scores if (number := _parse_number(cells[i])) is not None]
        if first and second and numbers and not (may_shift and _parse_number(cells[width])):
            ratings.append(Rating(first, second, fmean(numbers)))
        elif ratings or header or (first and second and row.width <= width + 1):  # else a title
            skipped.append(row.line)
    expected = (
        f"words in columns {words[0] + 1} and {words[1] + 1} and a usable score in column "
        + " or ".join(str(i + 1) for i in scores)
    )
    if not ratings:
        raise W2VError(f"{source.name}: no row has {expected}; check the rows against the header")
    if skipped:
        warn(
            f"{source.name}: skipped {len(skipped):,} row{'s' * (len(skipped) > 1)} without "
            f"{expected}; the first is line {skipped[0]}"
        )
    return ratings
