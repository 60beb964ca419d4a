"""Write benchmark inputs, by default to standard output: generators.py FUNCTION ARGUMENT..."""

import json
import random
import sys
from collections.abc import Iterator
from itertools import chain, cycle, islice
from pathlib import Path

import numpy as np
from mix_corpus import write_mix as write_mix
lazy import pyarrow as pa
lazy import pyarrow.csv
lazy import pyarrow.parquet

import w2vcli

_ALPHABETS = {
    "english": "etaoinshrdlucmfw",
    "russian": "".join(map(chr, range(0x430, 0x440))),
    "chinese": "的一是不了人我在有他中大来上国学",
}
_WORD_BATCH_SIZE, _ROW_BATCH_SIZE = 2**20, 100_000
_MEAN_LINE_LENGTH = 20  # words


def _make_words(count: int, alphabet: str = "english") -> list[str]:
    """Frequent words are short, and one in eight is long."""
    spelling = str.maketrans("0123456789abcdef", _ALPHABETS[alphabet])
    suffixes = ["", "z", "zy", "zyx", "", "z", "zy", "zyxzyxzyx"]
    return [f"{rank:x}".translate(spelling) + suffixes[rank % 8] for rank in range(count)]


def write_zipf(length: str, types: str = "3e5", alphabet: str = "english", seed: str = "0") -> None:
    """Write `length` words that follow Zipf's law, of which at most `types` are distinct."""
    word_count, type_count = int(float(length)), int(float(types))
    rng, words = np.random.default_rng(int(seed)), _make_words(type_count, alphabet)
    tokens = np.array([(word + end).encode() for end in " \n" for word in words], object)
    for start in range(0, word_count, _WORD_BATCH_SIZE):
        count = min(_WORD_BATCH_SIZE, word_count - start)
        ranks = ((type_count + 1.0) ** rng.random(count)).astype(np.int64) - 1
        ends_line = rng.random(count) < 1 / _MEAN_LINE_LENGTH
        sys.stdout.buffer.write(b"".join(tokens[ranks + type_count * ends_line].tolist()))
    sys.stdout.buffer.write(b"\n")


def write_histories(line_count: str) -> None:
    """Write lines of 16 items on average, from a tenth as many items as lines. 70% of a line's
    items have ids just above one random id, and the rest are drawn by popularity."""
    rng, user_count = np.random.default_rng(0), int(line_count)
    item_count = user_count // 10
    weights = 1 / np.arange(1, item_count + 1) ** 0.7
    weights /= weights.sum()
    ids, lengths = rng.permutation(item_count), rng.geometric(1 / 15, user_count) + 1
    popular = ids[rng.choice(item_count, lengths.sum(), p=weights)]
    bases = np.repeat(ids[rng.choice(item_count, user_count, p=weights)], lengths)
    is_related = rng.random(len(bases)) < 0.7
    items = np.where(is_related, (bases + rng.geometric(0.02, len(bases))) % item_count, popular)
    items[np.cumsum(lengths) - 1] += item_count
    tokens = np.array([f"{item}{end}" for end in " \n" for item in range(item_count)], object)
    sys.stdout.write("".join(tokens[items].tolist()))


def write_random_vectors(row_count: str, path: str) -> None:
    matrix = np.random.default_rng(0).random((int(row_count), 300), np.float32) - np.float32(0.5)
    w2vcli.Vectors.from_arrays(_make_words(len(matrix)), matrix).save(path)


def write_shuffled_lines(path: str) -> None:
    lines = Path(path).read_bytes().splitlines()
    random.Random(1).shuffle(lines)
    sys.stdout.buffer.writelines(line + b"\n" for line in lines)


def _make_post(number: int, text: str) -> dict[str, object]:
    """Return a record like those of a web API, in which `text` is a small part."""
    name = f"user{number * 7919 % 100_000}"
    user = {"id": number % 100_000, "name": name, "url": f"https://example.com/{name}"}
    counts = {f"{kind}_count": number % 97 for kind in ("reply", "like", "share", "view")}
    return {
        "id": 10**17 + number,
        "created_at": "2024-03-01T10:00:00Z",
        "text": text,
        "lang": "en",
        "reply_to": None,
        "user": {**user, **counts, "verified": False, "created_at": "2020-01-01T00:00:00Z"},
        "entities": {"tags": [], "mentions": [user]},
        **counts,
    }


def write_records(corpus: str, size: str, shape: str, stem: str) -> None:
    """Write about `size` bytes to STEM.jsonl, and the same records to STEM.csv and STEM.parquet."""
    lines = enumerate(cycle(Path(corpus).read_text("utf-8", "replace").splitlines()))

    def iter_tables() -> Iterator[pa.Table]:
        with open(f"{stem}.jsonl", "w") as file:
            while file.tell() < int(size):
                records = [
                    _make_post(number, text) if shape == "posts" else {"id": number, "text": text}
                    for number, text in islice(lines, min(_ROW_BATCH_SIZE, int(size) // 5000))
                ]
                file.writelines(json.dumps(record) + "\n" for record in records)
                table = pa.Table.from_pylist(records).flatten()
                yield table.select([f.name for f in table.schema if not pa.types.is_nested(f.type)])

    first = next(tables := iter_tables())
    with (
        pyarrow.csv.CSVWriter(f"{stem}.csv", first.schema) as csv,
        pyarrow.parquet.ParquetWriter(f"{stem}.parquet", first.schema) as parquet,
    ):
        for table in chain([first], tables):
            csv.write(table)
            parquet.write(table)


def write_events(count: str) -> None:
    """Write a month of unordered events as CSV, about 20 for each user."""
    rng, event_count = np.random.default_rng(0), int(count)
    print("user,item,at")
    for start in range(0, event_count, _ROW_BATCH_SIZE):
        row_count = min(_ROW_BATCH_SIZE, event_count - start)
        users = rng.integers(event_count // 20, size=row_count).tolist()
        items = (rng.zipf(1.2, row_count) % 100_000).tolist()
        seconds = rng.integers(30 * 86_400, size=row_count).astype("m8[s]")
        times = (np.datetime64("2024-03-01T00:00:00") + seconds).astype(str).tolist()
        events = zip(users, items, times, strict=True)
        sys.stdout.write("".join(f"u{user},i{item},{time}\n" for user, item, time in events))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
