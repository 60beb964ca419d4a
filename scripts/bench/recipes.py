"""The shell command that writes each benchmark input, named STEM.FORM, to standard output."""

import shlex
from argparse import Namespace
from pathlib import Path

SIZES = {"1MB": 10**6, "100MB": 10**8, "1GB": 10**9}
SAMPLE_STEP = 10  # a sample has one line in this many
QUERY_COUNT = 4096
_BYTES_PER_WORD, _BYTES_PER_EVENT, _BYTES_PER_VECTOR = 6.4, 33, 1200


def get_large_row_count(options: Namespace) -> int:
    return 5000 if options.small else 10**6


def get_recipe(name: str, options: Namespace) -> str:
    """A stem from SIZES sets the approximate size. `@.FORM` is another form of the same stem."""
    stem, form = name.split(".", 1)
    size, large_row_count = SIZES.get(stem, 0), get_large_row_count(options)
    word_count, row_count = size / _BYTES_PER_WORD, size // _BYTES_PER_VECTOR
    docstrings = shlex.quote(str(Path(__file__).parents[1] / "docstring_corpus.py"))
    corpus = f"python {docstrings}" if options.small else "generate write_mix"
    corpus = f"cat {shlex.quote(options.corpus)}" if options.corpus else corpus
    zipf, log = "generate write_zipf", shlex.quote(options.log or "")
    first_words = "w2v convert @.bin --to glove -o - --limit {} | cut -d' ' -f1 | tail -n +2"
    truncate = "head -c 2000000 | iconv -c -f UTF-8 -t UTF-8 || true"  # drops a cut character
    bucket_count = 10_000 if options.small else 2_000_000
    by_name = {
        "corpus.txt": f"{corpus} | {truncate}" if options.small else corpus,
        "corpus.bin": "w2v train @.txt -o - -binary 1 -iter 1",
        "corpus.ft": f"w2v train @.txt --subwords -iter 1 --bucket {bucket_count} --save-model -",
        "ten-copies.txt": "for _ in $(seq 10); do cat @corpus.txt; done",
        "large.bin": f"generate write_random_vectors {large_row_count} {name}",
        "large.ft": "w2v convert @.bin --to fasttext -o -",
        "large.txt": f"{zipf} {12 * large_row_count} {large_row_count}",
        "scale.txt": f"{zipf} 4e5 3e3" if options.small else f"{zipf} 2e8 2e6",
        "histories.txt": f"generate write_histories {large_row_count}",
        "histories.ck": "w2v train @.txt -o /dev/null -cbow 0 -size 64 -iter 2 -min-count 1 "
        "--checkpoint c && cat c && rm c",
        "last-items.train": f"sed 's/ [^ ]*$//' {log}",
        "last-items.test": f"awk 'NF > 1 {{ print $(NF - 1), $NF }}' {log}",
        "unseen-users.train": f"awk 'NR % 10 != 1' {log}",
        "unseen-users.test": f"awk 'NR % 10 == 1' {log}",
    }
    by_form = {
        "txt": f"{zipf} {word_count}",
        "one-line.txt": "tr '\\n' ' ' <@.txt; echo",
        "russian.txt": f"{zipf} {word_count / 1.4} 3e5 russian",
        "chinese.txt": f"{zipf} {word_count / 2} 3e5 chinese | tr -d ' xyz'",
        "50-words.txt": f"{zipf} {word_count * 1.3} 50",
        "2M-words.txt": f"{zipf} {word_count} 2.6e6",
        "held-out.txt": f"{zipf} {word_count} 3e5 english 1",
        "day.txt": f"{zipf} {word_count / 30} 3e5 english 2",
        "sample": f"awk 'NR % {SAMPLE_STEP} == 1' @.txt",
        "shuffled": "generate write_shuffled_lines @.txt",
        "fortieth": "head -n $(($(wc -l <@.shuffled) / 40)) @.shuffled",
        "first-half": "head -n $(($(wc -l <@.shuffled) / 2)) @.shuffled",
        "second-half": "tail -n +$(($(wc -l <@.shuffled) / 2 + 1)) @.shuffled",
        "html": "sed 's|^[a-z]*|<p><a href=\"/&\">&</a>|; s|$|</p>|' @.txt",
        "jsonl": """sed 's/.*/{"id": 1, "text": "&"}/' @.txt""",
        "events.csv": f"generate write_events {size // _BYTES_PER_EVENT}",
        "sessions.csv": f"generate write_events {size // 50}",
        "checkpoint": "w2v train @.txt -o /dev/null -iter 1 --checkpoint c && cat c && rm c",
        "gensim": "gensim save_model @.txt /dev/stdout",
        "arpa": "w2v smooth @.txt -n 3 --method kneser-ney --arpa - -q",
        "bin": f"{zipf} {row_count * 20} {row_count} | "
        "w2v train - -o - -binary 1 -size 300 -min-count 1 -iter 1",
        "npy": f"w2v convert @.bin -o {name}",
        "vec": f"w2v convert @.bin --limit {row_count * 2 // 5} --precision 6 -o -",
        "top": first_words.format(401),
        "queries": first_words.format(QUERY_COUNT + 1),
        "top.txt": "paste -sd' ' @.top",
        "questions": "echo : all; for _ in $(seq 50); do sort -R @.top; done | paste -d' ' - - - -",
    }
    if form.endswith(".gz"):
        return f"gzip -1 <@{name.removesuffix('.gz')}"
    if (shape := form.split(".")[0]) in ("posts", "texts"):
        return f"generate write_records @corpus.txt {size} {shape} {stem}.{shape}"
    return (by_name.get(name) or by_form[form]).replace("@.", f"@{stem}.")
