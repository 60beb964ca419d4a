"""gensim's side of the cases, and the text scores: gensim_jobs.py FUNCTION ARGUMENT..."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from gensim.models import KeyedVectors, Word2Vec
from gensim.models.fasttext import load_facebook_vectors
from gensim.parsing import strip_tags
from gensim.test.utils import datapath
from gensim.utils import simple_preprocess
from scipy.linalg import orthogonal_procrustes
from scipy.stats import spearmanr


def _load_vectors(path: str) -> KeyedVectors:
    is_binary, is_glove = path.endswith((".bin", ".bin.gz")), path.endswith(".glove")
    return KeyedVectors.load_word2vec_format(
        path, binary=is_binary, no_header=is_glove, unicode_errors="replace"
    )


def train(*arguments: str) -> None:
    """`arguments` are word2vec.c's."""
    flags = dict(zip(arguments[::2], arguments[1::2], strict=True))
    is_cbow = flags.pop("-cbow", "1") == "1"
    alpha = float(flags.pop("-alpha", 0.05 if is_cbow else 0.025))
    corpus, output, is_binary = flags.pop("-train"), flags.pop("-output"), flags.pop("-binary")
    names = {"-size": "vector_size", "-iter": "epochs", "-threads": "workers"}
    settings = {
        names.get(flag, flag[1:].replace("-", "_")): (float if flag == "-sample" else int)(value)
        for flag, value in flags.items()
    }
    # corpus_file is gensim's fastest way to read.
    model = Word2Vec(
        corpus_file=corpus, sg=not is_cbow, alpha=alpha, min_alpha=alpha / 1e4, **settings
    )
    model.wv.save_word2vec_format(output, binary=is_binary == "1")


def save_model(corpus: str, output: str) -> None:
    with open(output, "wb") as file:
        Word2Vec(corpus_file=corpus, epochs=1, workers=int(os.environ["THREADS"])).save(file)


def update_model(path: str, corpus: str) -> None:
    model = Word2Vec.load(path)
    model.build_vocab(corpus_file=corpus, update=True)
    model.train(corpus_file=corpus, total_words=model.corpus_total_words, epochs=5)
    model.wv.save_word2vec_format("out.bin", binary=True)


def tokenize_lines(path: str, clean: Callable[[str], str] = str) -> None:
    with open(path, encoding="utf-8") as lines, open("out", "w", encoding="utf-8") as out:
        out.writelines(" ".join(simple_preprocess(clean(line), min_len=1)) + "\n" for line in lines)


def strip_html(path: str) -> None:
    tokenize_lines(path, strip_tags)


def find_similar(path: str, queries: str = "") -> None:
    vectors = _load_vectors(path)
    for word in Path(queries).read_text().split() if queries else ["e"]:
        print(vectors.most_similar(word))


def solve_analogy(path: str) -> None:
    print(_load_vectors(path).most_similar(["tz", "azy"], ["e"]))


def embed_lines(path: str, text: str) -> None:
    vectors = _load_vectors(path)
    with open(text, encoding="utf-8", errors="replace") as lines:
        np.save("out.npy", [vectors.get_mean_vector(line.split() or [""]) for line in lines])


def evaluate(path: str, questions: str) -> None:
    print(_load_vectors(path).evaluate_word_analogies(questions, restrict_vocab=30_000)[0])


def convert_vectors(path: str, output: str) -> None:
    _load_vectors(path).save_word2vec_format(output, binary=output.endswith(".bin"))


def align_vectors(path: str, output: str) -> None:
    new, old = _load_vectors(path), _load_vectors(path)
    anchors = new.index_to_key[:10_000]
    new.vectors @= orthogonal_procrustes(new[anchors], old[anchors])[0]
    new.save_word2vec_format(output, binary=True)


def _score_pairs(vectors: KeyedVectors, pairs: list[list[str]]) -> float:
    """Return Spearman x 100. A pair with a word that has no vector gets a cosine of 0."""
    cosines = [
        vectors.similarity(a, b) if a in vectors and b in vectors else 0 for a, b, _ in pairs
    ]
    return 100 * float(spearmanr(cosines, [float(rating) for *_, rating in pairs])[0])


def score_vectors(path: str, rare_words: str = "", is_model: bool = False) -> None:
    """Print the scores that docs/performance.md defines, in percent."""
    vectors = load_facebook_vectors(path) if is_model else _load_vectors(path)
    _, sections = vectors.evaluate_word_analogies(datapath("questions-words.txt"), 30_000)
    scores = {}
    # The first five sections are semantic, and the last is the total.
    parts = {"Analogy": sections[-1:], "Semantic": sections[:5], "Syntactic": sections[5:-1]}
    for column, part in parts.items():
        correct, incorrect = (sum(len(s[key]) for s in part) for key in ("correct", "incorrect"))
        scores[column] = 100 * correct / max(correct + incorrect, 1)
    ratings = map(datapath, ("wordsim353.tsv", "simlex999.txt"))
    scores["Similarity"] = 50 * sum(vectors.evaluate_word_pairs(file)[1][0] for file in ratings)
    if rare_words:
        lines = Path(rare_words).read_text("utf-8").lower().splitlines()
        pairs = [line.split()[:3] for line in lines if line.strip()]
        known_pairs = [pair for pair in pairs if all(map(vectors.has_index_for, pair[:2]))]
        scores["Rare Words"] = _score_pairs(vectors, known_pairs)
        scores["All pairs"] = _score_pairs(vectors, pairs)
    if cache := os.environ.get("CACHE"):  # stores the previous run's neighbors
        words, file = vectors.index_to_key[2000:10_000:8], Path(cache)
        neighbors = [f"{word} {other}" for word in words for other, _ in vectors.most_similar(word)]
        if file.exists() and (previous := set(json.loads(file.read_text()))):
            scores["Overlap"] = 100 * len(previous.intersection(neighbors)) / len(previous)
        file.write_text(json.dumps(neighbors))
    print(json.dumps(scores))


def score_model(path: str, rare_words: str = "") -> None:
    score_vectors(path, rare_words, is_model=True)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
