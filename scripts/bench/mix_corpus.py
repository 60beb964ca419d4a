"""Build `mix`, a text8-sized corpus of real English, from packaged public corpora.

The sources are the NLTK data collection and the GNU Collaborative International Dictionary of
English. The output is lowercase a-z words, one paragraph or sentence on each line. Blocks of lines
are shuffled with a fixed seed. The sources have their own licenses: never commit the output.
"""

import gzip
import html
import random
import re
import sys
from collections.abc import Iterator
from pathlib import Path

NLTK_CORPORA = Path(__file__).parents[2] / "build/nltk/lib/nltk_data/corpora"
GCIDE = Path("/usr/share/dictd/gcide.dict.dz")
WORD = re.compile(r"[a-z]+")
BLANK_LINE = re.compile(r"\n\s*\n")
BY_PARAGRAPH = ["gutenberg", "reuters/training", "reuters/test", "movie_reviews", "inaugural"]
BY_LINE = ["abc", "state_union", "webtext", "europarl_raw/english"]
LINES_PER_BLOCK = 20


def iter_texts(directory: Path) -> Iterator[str]:
    for path in sorted(directory.rglob("*")):
        if path.is_file() and not path.name.startswith(("README", "CONTENTS", "cats")):
            yield path.read_text("latin-1")


def iter_passages() -> Iterator[str]:
    dictionary = gzip.decompress(GCIDE.read_bytes()).decode("latin-1")
    yield from BLANK_LINE.split(re.sub(r"\\[^\\\n]*\\|\[[^\]]*\]|--[A-Z][^\n]*", " ", dictionary))
    for name in BY_PARAGRAPH:
        for text in iter_texts(NLTK_CORPORA / name):
            yield from BLANK_LINE.split(html.unescape(text))
    for name in BY_LINE:
        for text in iter_texts(NLTK_CORPORA / name):
            yield from text.splitlines()
    for text in iter_texts(NLTK_CORPORA / "brown"):
        yield from re.sub(r"/\S+", "", text).splitlines()
    for path in sorted((NLTK_CORPORA / "wordnet").glob("data.*")):
        for line in path.read_text("latin-1").splitlines():
            if " | " in line and not line.startswith(" "):
                fields, gloss = line.split(" | ", 1)
                parts = fields.split()
                yield " ".join(parts[4 : 4 + 2 * int(parts[3], 16) : 2]) + " " + gloss
    seen = set()
    for text in iter_texts(NLTK_CORPORA / "framenet_v17" / "lu"):
        for sentence in re.findall(r"<text>(.*?)</text>", text):
            if sentence not in seen:
                seen.add(sentence)
                yield html.unescape(sentence)


def write_mix() -> None:
    if not (NLTK_CORPORA.exists() and GCIDE.exists()):
        sys.exit(f"mix needs {NLTK_CORPORA} and {GCIDE}; install them (see --help) or use --corpus")
    tokenized = (WORD.findall(passage.lower()) for passage in iter_passages())
    lines = [" ".join(words) + "\n" for words in tokenized if len(words) >= 4]
    blocks = [lines[i : i + LINES_PER_BLOCK] for i in range(0, len(lines), LINES_PER_BLOCK)]
    random.Random(1).shuffle(blocks)
    sys.stdout.write("".join(line for block in blocks for line in block))
