"""eval and the files that it reads, against gensim."""

import csv
import json
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from oracles import (
    FASTTEXT_MODEL,
    GENSIM_DATA,
    list_gensim_files,
    make_fasttext_corpus,
    write_evaluation_sample,
)
from scipy.stats import spearmanr
from support import get_error_message, run_cli, write_source

from w2vcli.data.vector_set import VectorSet
from w2vcli.errors import W2VError, W2VWarning
from w2vcli.formats.analogies import read_analogies
from w2vcli.formats.ratings import Rating, read_ratings
from w2vcli.vectors import evaluation
from w2vcli.vectors.lexicon import Lexicon

VECTOR_TEXT = "4 2\ncat 1 0\ndog 1 0.2\ncar 1 1\nsky 0 1\n"


def parse_ratings(text):
    return read_ratings(write_source(text, "s")[0])


@pytest.mark.parametrize("restrict", [0, 150])
def test_analogies_follow_compute_accuracy(monkeypatch, restrict):
    monkeypatch.setattr(evaluation, "_QUESTION_BATCH_SIZE", 64)
    rng = np.random.default_rng(0)
    words = [f"w{n}" for n in range(100)] + [f"W{n}" for n in range(50, 150)]
    matrix = rng.normal(size=(200, 4)).astype(np.float32)
    unit = (matrix / np.linalg.norm(matrix, axis=1, keepdims=True))[: restrict or None]
    folded = [word.lower() for word in words[: restrict or None]]
    questions, correct, covered = [], 0, 0
    for number in range(900):
        question = [f"w{n}" for n in rng.integers(160, size=4)]
        if all(word in folded for word in question):
            a, b, c = map(folded.index, question[:3])
            scores = unit @ (unit[b] - unit[a] + unit[c])
            scores[[a, b, c]] = -9
            question[3] = folded[scores.argmax()] if number % 2 else question[3]
            covered, correct = covered + 1, correct + (question[3] == folded[scores.argmax()])
        questions.append(question)
    lexicon = Lexicon(VectorSet([word.encode() for word in words], matrix))
    score = evaluation.score_analogies(lexicon, "q", {"s": questions}, restrict)
    assert (score.correct, score.covered, score.total) == (correct, covered, 900)


@pytest.mark.parametrize("vectors", [None, *list_gensim_files("euclidean_vectors.bin")])
def test_eval_matches_gensim_and_applies_gates(oracle, vectors):
    questions, pairs = GENSIM_DATA / "questions-words.txt", GENSIM_DATA / "wordsim353.tsv"
    if vectors is None:
        vectors, questions, pairs = write_evaluation_sample()
    gensim = oracle.open("gensim_word2vec", vectors, binary=True)
    flags = ["eval", vectors, "--analogies", questions, "--similarity", pairs]
    report = json.loads(run_cli(*flags, "--json", "--min-spearman", "-1").stdout)
    _, spearman, unknown = gensim.call("evaluate_word_pairs", str(pairs))
    (similarity,) = report["similarity"]
    assert similarity["spearman"] == pytest.approx(spearman[0], abs=1e-9)
    assert similarity["answered"] == round(353 * (1 - unknown / 100))
    expected = gensim.call("evaluate_word_analogies", str(questions))[1][:-1]
    assert [
        (s["section"], s["correct"], s["answered"]) for s in report["analogies"]["sections"]
    ] == [
        (s["section"], len(s["correct"]), len(s["correct"]) + len(s["incorrect"])) for s in expected
    ]
    failed = run_cli(*flags, "--min-accuracy", "0.9", status=3)
    assert failed.stdout.decode().splitlines()[-1].split("\t")[3:5] == [
        str(similarity["answered"]),
        "353",
    ]
    assert "misses --min-spearman 0.9" in get_error_message(
        *flags, "--min-spearman", "0.9", "-o", "s", status=3
    )
    assert not Path("s").exists()


@pytest.mark.parametrize(
    "text",
    [
        "# a comment\nold\tnew\t1.5\n\ncat\t7\t9\n",
        '\ufeffWord 1,Word 2,Human (mean)\r\n"old","new",1.5\r\ncat, 7, 9\r\n,,\r\n',
        "Ratings\nword1;word2;score\nold;new;1,5\ncat;7;9\n",
        "old  new 1.5\ncat 7 9",
        "word1\tword2\tPOS\tSimLex999\tconc\nold\tnew\tA\t1.5\t2\ncat\t7\tN\t9\t4\n",
        ",word1,word2,similarity\n0,old,new,1.5\n1,cat,7,9\n",
    ],
)
def test_read_ratings_accepts_common_formats(text):
    assert read_ratings(write_source(text)[0]) == [("old", "new", 1.5), ("cat", "7", 9)]


# Each is (header, row template). {s} is the score, {i} the row index, {k} a random integer, {x} a
# random fraction, and {low} and {high} are ratings whose mean is the score.
LAYOUTS = {
    "SimLex-999": (
        "word1\tword2\tPOS\tSimLex999\tconc(w1)\tconc(w2)\tconcQ\tAssoc(USF)\tSimAssoc333\t"
        "SD(SimLex)",
        "{a}\t{b}\tA\t{s}\t{x}\t{x}\t{k}\t{x}\t1\t{x}",
    ),
    "WordSim-353": ("Word 1,Word 2,Human (mean),1,2,3", "{a},{b},{s},{k},{x},{k}"),
    "WordSim-353 by relation": ("# i = identical", "t\t{a}\t{b}\t{s}"),
    "SimVerb": ("", "{a}\t{b}\tV\t{s}\tSYNONYMS"),
    "SCWS": (
        "",
        '{i}\t{a}\tn\t{b}\tv\t" so it is a <b> {a} </b>\tas if a " <b> {b} </b>\t{s}\t{k}\t{k}',
    ),
    "Rare Words": ("", "{a}\t{b}\t{s}\t{k}\t{k}\t{k}"),
    "MTurk": ("", "{a},{b},{s}"),
    "Multi-SimLex": (
        "ID,Word 1,Word 2,PoS,Annotator 1,Annotator 2",
        "{i},{a},{b},nouns,{low},{high}",
    ),
    "one language": ("ID\tENG 1\tENG 2\tPoS\tENG", "{i}\t{a}\t{b}\tverbs\t{s}"),
    "pandas": (",similarity,word1,word2", "{i},{s},{a},{b}"),
    "pandas, filtered and saved twice": (",Unnamed: 0,x,y,score", "{k},{k},{a},{b},{s}"),
    "pandas without names": (",0,1,2", "{i},{a},{b},{s}"),
    "pandas without names or index": ("0,1,2", "{a},{b},{s}"),
    "R": ('"sim"\t"word1"\t"word2"\t"sd"', '"{i}"\t{s}\t"{a}"\t"{b}"\t{x}'),
    "score first": ("", "{s} {a} {b}"),
    "a tag after each word": ("", "{i}\t{a}\tn\t{b}\tn\t{s}"),
    "tags with headers": ("w1,pos1,w2,pos2,rating", "{a},thing,{b},deed,{s}"),
    "other numbers first": ("word_a;word_b;votes;score_sd;mean_score", "{a};{b};{k};{x};{s}"),
    "raters first": ("word1,word2,rater1,rater2,mean", "{a},{b},{k},{x},{s}"),
    "raters first, no headers": ("", "{a},{b},{low},{high},{s}"),
    "words with ids": ("id1,id2,word1,word2,score", "{k},{k},{a},{b},{s}"),
    "nonadjacent words": ("word1,source,word2,score", "{a},list{k},{b},{s}"),
    "headers in a comment": ("# word1\tword2\tsd\tscore", "{a}\t{b}\t{x}\t{s}"),
    "headers with spaces": ("Word 1 Word 2 Human (mean)", "{a} {b} {s}"),
    "German": ("Wort1;Wort2;Ähnlichkeit", "{a};{b};{s}"),
    "a title": ("Ratings,,,\n\nfirst,second,count,similarity", "{a},{b},{k},{s}"),
}
NUMBERED_LAYOUTS = {
    "votes": ("item1,item2,score,votes", "{a},{b},{s},{k}"),
    "score first": ("score,item_a,item_b", "{s},{a},{b}"),
    "other names": ("source,target,score", "{a},{b},{s}"),
    "pandas": (",id1,id2,similarity", "{i},{a},{b},{s}"),
    "bare": ("", "{a} {b} {s}"),
    "bare, with row numbers": ("", "{i} {a} {b} {s}"),
}


def make_table(layout, count, word="word{}x"):
    rng = random.Random(count)
    words = (word.format(number) for number in rng.sample(range(100, 9999), 2 * count))
    ratings = [(next(words), next(words), rng.randrange(4, 36) / 4) for _ in range(count)]
    rows = [
        layout[1].format(
            a=a, b=b, s=s, i=i, k=rng.randrange(10), x=rng.random(), low=s - 1, high=s + 1
        )
        for i, (a, b, s) in enumerate(ratings)
    ]
    return "\n".join([layout[0], *rows]), ratings


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [3, 250])
@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts_of_published_sets_and_exports(name, count):
    text, ratings = make_table(LAYOUTS[name], count)
    assert parse_ratings(text) == ratings


@pytest.mark.parametrize("name", NUMBERED_LAYOUTS)
def test_read_ratings_accepts_numeric_ids(name):
    text, ratings = make_table(NUMBERED_LAYOUTS[name], 5, "{}")
    assert parse_ratings(text) == ratings


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        (("", "{a},{b},{x},{s}"), "contain the score"),
        (("", "{a},{b},{k},{s}"), "contain the score"),
        (("", "{s},{a},{b},{k}"), "contain the score"),
        (("w1,w2,similarity,relatedness", "{a},{b},{x},{s}"), "relatedness contain the score"),
        (("w1,w2,sim_scaled,mean_rt", "{a},{b},{s},{x}"), "sim_scaled, mean_rt contain the score"),
        (("w1,w2,score,votes", "{a},{b},{k},5,{k}"), "no row has .* score in column 3"),
        (("", "{k},{k}1,{k}2,{s}"), "contain the two words"),
        (("", "{i},{a},{b}"), "contain the score"),
        (("", "{a},{b},{a}s,{s}"), "contain the two words"),
        (("ENG 1,ENG 2,FRA 1,FRA 2,score", "{a},{b},{b},{a},{s}"), "contain the two words"),
        (("w1,w2,score,votes", "{a},{b},n/a,{k}"), "no row has .* score in column 3"),
        (("w1,w2,score", "{a},{b},{k},5"), "no row has .* score in column 3"),
        (("", "{a} {b}"), "has no rows with columns for two words and a score"),
    ],
)
def test_ambiguous_columns_are_rejected_by_name(layout, message):
    with pytest.raises(W2VError, match=f"^s: .*{message}"):
        parse_ratings(make_table(layout, 6)[0])


@pytest.mark.parametrize("header", ["", "w1,w2,score\n"])
@pytest.mark.parametrize("index", [0, 1, 3])
@pytest.mark.parametrize(
    "bad_row", ["dog,car,n/a", "dog,car,", "dog,car", "dog,car,NaN", "dog,car,1.2.3", "dog,car,7,5"]
)
def test_a_row_without_a_usable_score_is_skipped_and_counted(header, index, bad_row):
    rows = ["cat,dog,9", "cat,car,5", "cat,sky,1", ",,"]
    rows.insert(index, bad_row)
    line = index + 1 + bool(header)
    with pytest.warns(W2VWarning, match=f"^s: skipped 1 row .* line {line}$"):
        ratings = parse_ratings(header + "\n".join(rows))
    assert ratings == [("cat", "dog", 9), ("cat", "car", 5), ("cat", "sky", 1)]


@pytest.mark.filterwarnings("ignore")
def test_any_table_gives_ratings_or_an_error():
    rng = random.Random(0)
    fields = [
        "",
        "0",
        "1",
        "2",
        "2.5",
        "cat",
        "n",
        "word1",
        "word2",
        "score",
        "#",
        '"',
        "pos",
        "id",
    ]
    for _ in range(500):
        separator = rng.choice("\t;, ")
        rows = [rng.choices(fields, k=rng.randrange(6)) for _ in range(rng.randrange(5))]
        with suppress(W2VError):
            assert all(all(r[:2]) for r in parse_ratings("\n".join(map(separator.join, rows))))


def test_invalid_question_error_has_its_location():
    with pytest.raises(W2VError, match=r"corpus\.txt:3: expected four words"):
        read_analogies(write_source(": s\na b c d\na b c\n")[0])


@pytest.mark.parametrize("tag", ["", "-n"])
def test_tagged_words_match_with_or_without_tags(tag):
    words = [f"{word}{tag}".encode() for word in ("cat", "dog", "sky")]
    lexicon = Lexicon(VectorSet(words, np.float32([[1, 0], [1, 0.2], [0, 1]])))
    ratings = [Rating("cat-n", "dog-n", 9), Rating("cat-n", "sky-n", 1)]
    score = evaluation.score_similarity(lexicon, "s", ratings)
    assert (score.metrics, score.covered) == ({"spearman": pytest.approx(1)}, 2)


def test_oov_words_get_subword_vectors():
    oov_vectors = {b"cats": [1, 0.1], b"skies": [0.1, 1]}
    vectors = VectorSet(
        [b"cat", b"dog", b"car", b"sky"],
        np.float32([[1, 0], [1, 0.3], [1, 1], [0, 1]]),
        get_oov_vector=lambda word: np.float32(oov_vectors.get(word, [0, 0])),
    )
    ratings = [Rating("Cats", "cat", 9), Rating("cats", "car", 5), Rating("cats", "skies", 1)]
    ratings.append(Rating("x", "cat", 3))  # too short for any n-gram
    score = evaluation.score_similarity(Lexicon(vectors), "s", ratings)
    assert (score.metrics, score.covered) == ({"spearman": pytest.approx(1)}, 3)
    cased = evaluation.score_similarity(Lexicon(vectors, keep_case=True), "s", ratings)
    assert cased.covered == 2

    # An OOV word can be in the query, but cannot be the expected result.
    questions = {"s": [["cats", "cat", "skies", "sky"], ["cat", "cats", "sky", "skies"]]}
    for restrict, expected in ((0, 1), (4, 1), (3, 0)):
        score = evaluation.score_analogies(Lexicon(vectors), "q", questions, restrict)
        assert (score.correct, score.covered) == (expected, expected)


def test_zero_coverage_is_an_error():
    Path("v").write_text(VECTOR_TEXT)
    Path("good").write_text("cat dog 9\ncat sky 1\n")
    Path("s").write_text("chat chien 9\nchat ciel 1\n")
    Path("q").write_text("cat dog car ciel\n")
    flags = ["eval", "v", "-o", "out", "--similarity", "good"]
    assert "s: none of its 2 pairs" in get_error_message(*flags, "--similarity", "s")
    assert "q: none of its 1 questions" in get_error_message(*flags, "--analogies", "q")
    assert not Path("out").exists()


def test_csv_suffix_selects_csv_output():
    Path("v").write_text(VECTOR_TEXT)
    Path("=a,b").write_text("cat dog 9\ncat sky 1\n")
    run_cli("eval", "v", "--similarity", "=a,b", "-o", "out.csv")
    _, row = csv.reader(Path("out.csv").read_text("utf-8-sig").splitlines())
    assert row[:3] == ["'=a,b", "spearman", "1.0000"]


def test_keep_case_disables_case_folding():
    Path("v").write_text("4 2\nus 1 0\nUS 0 1\nwe 1 0.1\nUSA 0.3 1\n")
    Path("s").write_text("us we 9\nUS USA 8\nus USA 2\nUS we 1\nUs we 5\n")
    Path("q").write_text("us we US USA\nus we US usa\n")
    flags = ["eval", "v", "--similarity", "s", "--analogies", "q", "--json"]
    cased, folded = (
        json.loads(run_cli(*flags, *extra_flags).stdout) for extra_flags in (["--keep-case"], [])
    )
    assert cased["similarity"][0]["spearman"] == pytest.approx(1)
    assert [report["similarity"][0]["answered"] for report in (cased, folded)] == [4, 5]
    assert [report["analogies"]["answered"] for report in (cased, folded)] == [1, 2]


@pytest.mark.parametrize("model", [FASTTEXT_MODEL, *list_gensim_files("lee_fasttext_new.bin")])
def test_fasttext_similarities_match_gensim(oracle, model):
    pairs = GENSIM_DATA / "simlex999.txt"
    if model == FASTTEXT_MODEL:
        rng, words, pairs = random.Random(0), make_fasttext_corpus().split(), Path("pairs")
        rows = (
            f"{rng.choice(words)} {rng.choice(words)}s {rng.random():.2f}\n" for _ in range(999)
        )
        pairs.write_text("".join(rows))
    ratings = read_ratings(write_source(pairs.read_text())[0])
    gensim = oracle.open("gensim_fasttext_vectors", model)
    cosines = gensim.call_each("similarity", (rating[:2] for rating in ratings))
    flags = ["eval", model, "--similarity", pairs, "--keep-case", "--json"]
    (actual,) = json.loads(run_cli(*flags).stdout)["similarity"]
    assert actual["answered"] == 999
    expected = spearmanr(cosines, [rating.score for rating in ratings])[0]
    assert actual["spearman"] == pytest.approx(expected, abs=1e-4)
