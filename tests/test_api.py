"""`Vectors` and `load`, against gensim. tests/training/test_python_train.py covers `train`."""

import inspect
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from oracles import open_word2vec
from support import ROOT, generate_zipf_lines, list_files
from threadpoolctl import threadpool_info, threadpool_limits

import w2vcli
from w2vcli import UnknownWordError, Vectors, W2VError, W2VWarning
from w2vcli.data.vector_set import VectorSet
from w2vcli.vectors import alignment, arguments

WORDS = ["king", "man", "woman", "naïve", "new_york", *(f"w{row}" for row in range(295))]
_RNG = np.random.default_rng(0)
MATRIX = (_RNG.normal(size=(300, 12)) * _RNG.uniform(0.1, 9, (300, 1))).astype(np.float32)
ARRAY = _RNG.normal(size=12).astype(np.float32)
MANUAL = (ROOT / "docs/python.md").read_text()


@pytest.fixture
def vectors():
    return Vectors.from_arrays(WORDS, MATRIX)


@pytest.fixture
def gensim(oracle):
    return open_word2vec(oracle, WORDS, MATRIX)


def assert_same_neighbors(actual, expected):
    assert [word for word, _ in actual] == [word for word, _ in expected]
    assert [score for _, score in actual] == pytest.approx(
        [score for _, score in expected], abs=1e-5
    )
    assert all(type(word) is str and type(score) is float for word, score in actual)


def test_lookups_match_gensim(vectors, gensim):
    assert list(vectors) == vectors.words == WORDS
    assert (len(vectors), "naïve" in vectors, "queen" in vectors) == (300, True, False)
    np.testing.assert_array_equal(vectors["man"], gensim.get_vectors(["man"])[0])
    np.testing.assert_array_equal(vectors.get("man"), gensim.get_vectors(["man"])[0])
    words = ["w7", "king", "w7"]
    for container in (list, tuple, iter, np.array):
        np.testing.assert_array_equal(vectors[container(words)], gensim.get_vectors(words))
    assert vectors[[]].shape == (0, 12)
    assert (vectors.get("queen"), vectors.get("queen", 0), vectors.report) == (None, 0, None)
    for key in ("kings", ["man", "kings"]):
        with pytest.raises(UnknownWordError, match=r"'kings' is not among.*did you mean 'king'"):
            vectors[key]


def test_vectors_are_immutable():
    words, matrix = list(WORDS), MATRIX.copy()
    vectors = Vectors.from_arrays(words, matrix)
    for array in (matrix, vectors["king"], vectors[["king"]], vectors.get("king")):
        array[:] = 0
    for word_list in (words, vectors.words):
        word_list.reverse()
    with pytest.raises(ValueError, match="read-only"):
        vectors.matrix[0] = 0
    assert vectors.words == WORDS
    np.testing.assert_array_equal(vectors.matrix, MATRIX)


@pytest.mark.parametrize(
    "matrix", [MATRIX.astype(">f8"), np.asfortranarray(MATRIX), MATRIX.tolist()], ids=type
)
def test_from_arrays_accepts_any_array_and_saves_it(matrix):
    words = np.array(["caf\udce9", *WORDS[1:]])
    Vectors.from_arrays(words, matrix).save("v.bin")
    assert Path("v.bin").read_bytes().startswith(b"300 12\ncaf\xe9 " + MATRIX[0].tobytes())
    loaded = w2vcli.load(Path("v.bin"), limit=np.int64(7))
    assert loaded.words == words[:7].tolist()
    np.testing.assert_array_equal(loaded.matrix, MATRIX[:7])


def test_similarity(vectors, gensim):
    assert vectors.similarity("king", "w3") == pytest.approx(
        gensim.call("similarity", "king", "w3"), abs=1e-6
    )
    expected = gensim.call("cosine_similarities", ARRAY, MATRIX[:1])[0]
    assert vectors.similarity(ARRAY * 1e30, "king") == pytest.approx(expected, abs=1e-6)
    assert vectors.similarity("king", np.zeros(12)) == 0


@pytest.mark.parametrize(
    ("query", "negative", "gensim_args"),
    [
        ("king", (), (["king"], [])),
        ("new york", (), (["new_york"], [])),
        ("king man", (), (["king", "man"], [])),
        ("king - man + woman", (), (["king", "woman"], ["man"])),
        (["king", "woman"], ["man"], (["king", "woman"], ["man"])),
        (np.array(["king", "woman"]), "man", (["king", "woman"], ["man"])),
        ([], ["man"], ([], ["man"])),
        (ARRAY, (), ([ARRAY], [])),
        (ARRAY.tolist(), (), ([ARRAY], [])),
        (MATRIX[0].astype(float), (), ([MATRIX[0]], [])),
        (["king", ARRAY], MATRIX[9], (["king", ARRAY], [MATRIX[9]])),
    ],
)
def test_similar(vectors, gensim, query, negative, gensim_args):
    for k in (10, 1, 10**30):  # the first search scans float32, and later ones int8
        expected = gensim.call("most_similar", *gensim_args, min(k, 300))
        assert_same_neighbors(vectors.similar(query, k, negative=negative), expected)


def test_many_queries_and_analogies(vectors, gensim):
    for queries in (WORDS, MATRIX[:3], [["king", "man"], ARRAY], []):
        expected = gensim.call_each("most_similar", ((query, [], 3) for query in queries))
        for pair in zip(vectors.similar_to_each(iter(queries), 3), expected, strict=True):
            assert_same_neighbors(*pair)
    expected = gensim.call("most_similar", ["king", "woman"], ["man"], 4)
    assert_same_neighbors(vectors.analogy("man", "king", "woman", k=4), expected)


def test_queries_are_accepted_under_their_documented_keywords(vectors):
    expected = vectors.similar("king")
    assert vectors.similar(query="king") == expected
    assert vectors.similar_to_each(queries=["king"]) == [expected]


def test_within(vectors, gensim):
    for words in (WORDS[:40], WORDS[:40], WORDS[3:6], WORDS[100:]):
        expected = [
            pair for pair in gensim.call("most_similar", "king", [], 300) if pair[0] in words
        ]
        within = {word.replace("_", " ") for word in words} | {"no-such-word"}
        assert_same_neighbors(vectors.similar("king", within=within), expected[:10])
    assert vectors.similar("king", within=["king"]) == vectors.similar("king", within=[]) == []
    assert [word for word, _ in vectors.analogy("man", "king", "w0", within=["w1", "w1"])] == ["w1"]


def test_predict_after_training_and_from_a_checkpoint(corpus):
    files = {"checkpoint": "run.ck", "save_context": "c.bin", "save_vocab": "counts"}
    trained = w2vcli.train(corpus, size=8, **files)
    counts = [int(line.split()[1]) for line in Path("counts").read_bytes().splitlines()]
    scores = w2vcli.load("c.bin").matrix @ trained["w4"] + 0.75 * np.log(counts)
    ranked = sorted(zip(trained, scores.tolist(), strict=True), key=lambda pair: -pair[1])
    expected = [pair for pair in ranked if pair[0] not in ("w4", "</s>")][:10]
    for vectors in (trained, w2vcli.load("run.ck")):
        assert_same_neighbors(vectors.similar("w4", predict=True), expected)


def test_embed(vectors, gensim, monkeypatch):
    monkeypatch.setattr(arguments, "_TOKEN_BATCH_SIZE", 50)
    lines = [["king", "", "a b", *line.split()] for line in generate_zipf_lines(500).splitlines()]
    expected = gensim.call_each("get_mean_vector", zip(lines))
    for container in (list, tuple, iter, np.array):
        rows = vectors.embed(map(container, lines))
        np.testing.assert_allclose(rows, expected, atol=1e-6)
    assert (rows.dtype, vectors.embed([]).shape) == (np.float32, (0, 12))
    assert not np.allclose(vectors.embed(lines, weights="sif"), rows)
    with pytest.warns(W2VWarning, match="3 of 4 line.*the first is line 2"):
        rows = vectors.embed([["king"], [], None, ["queen"]])
    assert rows.any(axis=1).tolist() == [True, False, False, False]


def test_oov_words_get_subword_vectors(gensim):
    def get_oov_vector(word):
        return ARRAY * (word == b"queen")

    vectors = Vectors(
        VectorSet([word.encode() for word in WORDS], MATRIX, get_oov_vector=get_oov_vector)
    )
    np.testing.assert_array_equal(vectors[["queen", "king"]], [ARRAY, MATRIX[0]])
    assert ("queen" in vectors, vectors.get("x")) == (False, None)
    assert_same_neighbors(vectors.similar("queen"), gensim.call("most_similar", ARRAY))
    np.testing.assert_allclose(
        vectors.embed([["queen", "x"]])[0] * np.linalg.norm(ARRAY), ARRAY, 1e-5
    )


def test_vectors_are_thread_safe_and_picklable(vectors, gensim):
    with ThreadPoolExecutor(4) as pool:
        expected = gensim.call_each("most_similar", zip(WORDS[:40]))
        for pair in zip(pool.map(vectors.similar, WORDS[:40]), expected, strict=True):
            assert_same_neighbors(*pair)
    vectors.save("v.npy")
    copy = pickle.loads(pickle.dumps(w2vcli.load("v.npy")))
    assert copy.similar("king") == vectors.similar("king")


def test_aligned_to_limits_blas_to_one_thread(vectors, monkeypatch):
    def get_blas_thread_counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def check_and_align(*args):
        assert get_blas_thread_counts() <= {1}
        return original(*args)

    original = alignment.align_vectors
    monkeypatch.setattr(alignment, "align_vectors", check_and_align)
    mirrored = Vectors.from_arrays(WORDS, MATRIX[:, ::-1])
    with threadpool_limits(2, "blas"):
        rotated, drift = mirrored.aligned_to(vectors)
        assert get_blas_thread_counts() <= {2}
    np.testing.assert_allclose(rotated.matrix, MATRIX, atol=1e-4)
    np.testing.assert_array_equal(mirrored.matrix, MATRIX[:, ::-1])
    assert drift.neighbour_overlap == 1


BAD_CALLS = {
    "v.save('x.bin', 'bin')": "to 'bin' is not a layout",
    "v.save('x.bin', '')": "to '' is not a layout",
    "v.save('x.bin', precision=3)": "precision is for text",
    "v.save('x.txt', precision=2.5)": "precision 2.5 is not a whole number",
    "v.save('x.txt', precision=13)": "precision 13 is out of range",
    "v.save('x.txt', words='w')": "words is only for",
    "v.save(None)": "path=None is not a path",
    "load(3)": "path=3 is not a path",
    "load('a\\0')": "path='a\\x00' is not a path",
    "load('v', limit=0)": "limit 0 is out of range",
    "load('v', limit='5')": "limit '5' is not a whole number",
    "load('v', encoding='klingon')": "encoding klingon is unknown",
    "load('v', encoding=8)": "encoding=8 is not a string",
    "load('v', threads=0)": "threads 0 is out of range",
    "v[0]": "word: 0 is not a string",
    "v[b'king']": "word: b'king' is not a string",
    "v[['king', 0]]": "words: 0 is not a string",
    "v['\\ud800']": "word: '\\ud800' has an unpaired surrogate",
    "7 in v": "word: 7 is not a string",
    "v.get(None)": "word: None is not a string",
    "v.similarity('king', 1)": "b: 1 is not a string",
    "v.similar('king', 0)": "k 0 is out of range",
    "v.similar('king', k=2.0)": "k 2.0 is not a whole number",
    "v.similar(['king'], ['man'])": "k ['man'] is not a whole number",
    "v.similar(None)": "query: None is not a string",
    "v.similar([])": "query: is empty",
    "v.similar({'king': 2})": "query: {'king': 2} is not an array",
    "v.similar([('king', 2)])": "query: ('king', 2) is not an array",
    "v.similar(np.ones(11))": "query: has shape (11,); expected a vector of size 12",
    "v.similar(np.ones((2, 12)))": "query: has shape (2, 12)",
    "v.similar(np.ones(12) * 1j)": "query: array(",
    "v.similar(np.ones(12) * 1e39)": "query: a value is not a finite number",
    "v.similar('king', negative=np.ones(12) * np.nan)": "negative: a value is not a finite",
    "v.similar('king', within='man')": "within='man' is not a list",
    "v.similar('king', within=[1])": "within: 1 is not a string",
    "v.similar('king', within=['MAN'])": "within: none of its 1 word(s)",
    "v.similar('king', predict=True)": "predict=True: ranking by prediction needs",
    "v.similar_to_each([[]])": "queries: is empty",
    "v.similar_to_each('king')": "queries='king' is not a list",
    "v.analogy('man', 'king', 3)": "c: 3 is not a string",
    "v.embed('the king')": "token_lists='the king' is not a list",
    "v.embed(['the king'])": "token_lists: item 0 is 'the king', not a list of tokens",
    "v.embed([['king', 1]])": "token_lists: 1 is not a string",
    "v.embed([[['king']]])": "token_lists: ['king'] is not a string",
    "v.embed([['king']], weights='tfidf')": "weights 'tfidf' is unknown",
    "v.embed([['king']], weights=np.ones(2))": "weights array([1., 1.]) is unknown",
    "v.aligned_to('old.bin')": "old: is a str",
    "v.aligned_to(v, anchors=0)": "anchors 0 is out of range",
    "new('ab', np.eye(2))": "words='ab' is not a list",
    "new([1, 2], np.eye(2))": "words: 1 is not a string",
    "new([], np.ones((0, 2)))": "words: is empty",
    "new(['a', 'a'], np.eye(2))": "words: 'a' is a duplicate",
    "new(['a', ' '], np.eye(2))": "words: ' ' is blank",
    "new(['a', 'b\\n'], np.eye(2))": "words: 'b\n' is blank, has a line feed",
    "new(['a' * 1001], [[1]])": "words: 'aaa",
    "new(['a', 'b'], np.eye(3))": "matrix: has shape (3, 3)",
    "new(['a', 'b'], [1, 2])": "matrix: has shape (2,)",
    "new(['a'], [[]])": "matrix: has shape (1, 0)",
    "new(['a', 'b'], [[1], [2, 3]])": "matrix: [[1], [2, 3]] is not an array",
    "new(['a'], [['1']])": "matrix: [['1']] is not an array",
    "new(['a', 'b'], [[1], [np.inf]])": "matrix: a value is not a finite number",
}


@pytest.mark.parametrize(("call", "prefix"), BAD_CALLS.items(), ids=list(BAD_CALLS))
def test_invalid_argument_error_names_the_parameter(vectors, call, prefix):
    Path("v").write_text("a 1 2\n")
    with pytest.raises(W2VError) as raised:
        eval(call, {"v": vectors, "load": w2vcli.load, "new": Vectors.from_arrays, "np": np})
    assert str(raised.value).startswith(prefix)
    assert "--" not in str(raised.value)
    assert list_files() == ["v"]


def test_the_manuals_examples_run():
    text = generate_zipf_lines(20_000, type_count=200) + "the king queen prince a man woman\n" * 50
    Path("corpus.txt").write_text(text, encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)), names)
    assert len(names["model"].report["loss"]) == 10
    assert w2vcli.load("aligned.txt").words == w2vcli.load("updated.npy").words


def test_manual_names_the_complete_interface():
    calls = {**vars(Vectors), **vars(w2vcli.Progress), "train": w2vcli.train, "load": w2vcli.load}
    names = {name for name in calls if not name.startswith("_")} | set(w2vcli.__all__)
    names |= {field.name for field in fields(w2vcli.TrainSettings)}
    names |= set(inspect.signature(w2vcli.train).parameters) - {"overrides"}
    assert {name for name in names if not re.search(rf"[`.( ]{name}[`(=,]", MANUAL)} == set()
