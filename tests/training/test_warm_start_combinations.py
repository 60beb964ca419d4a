"""--init-from with unequal norms, --add-context, --max-vocab and -read-vocab."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from support import generate_cluster_lines

import w2vcli
from w2vcli import TrainSettings
from w2vcli.formats.checkpoint import parse_checkpoint

TEXT = generate_cluster_lines(10, 20, 8, 60_000)


def train_text(text, **options):
    return w2vcli.train(map(str.split, text.splitlines()), threads=1, sample=0, **options)


def save_scaled_vectors(vectors, factors):
    matrix = vectors.matrix * np.reshape(factors, (-1, 1))
    w2vcli.Vectors.from_arrays(vectors.words, matrix).save("scaled.bin")
    return w2vcli.load("scaled.bin")


@pytest.mark.parametrize("cbow", [True, False])
@pytest.mark.parametrize(("small_scale", "large_scale"), [(0.01, 10), (1, 30), (1e-3, 1e5)])
def test_unequal_row_norms_are_preserved_and_new_words_learn(cbow, small_scale, large_scale):
    vectors = train_text(TEXT, size=16, cbow=cbow)
    text = generate_cluster_lines(9, 20, 8, 20_000, seed=1).replace("3_4 ", "new ")
    words, absent_words = vectors.words[1:], [word for word in vectors if word.startswith("9_")]
    old = save_scaled_vectors(
        vectors, np.where(np.arange(len(vectors)) % 20 == 1, large_scale, small_scale)
    )
    for init_from, checkpoint in (("scaled.bin", "first.ck"), ("first.ck", "second.ck")):
        new = train_text(text, init_from=init_from, checkpoint=checkpoint, cbow=cbow)
        assert all(word.startswith("3_") for word, _ in new.similar("new"))
        np.testing.assert_array_equal(new[absent_words], old[absent_words])
        assert min(new.similarity(word, old[word]) for word in words) > 0.9
        ratios = np.linalg.norm(new[words], axis=1) / np.linalg.norm(old[words], axis=1)
        assert 0.6 < ratios.min() < ratios.max() < 1.4


@pytest.mark.parametrize("factor", [64, 1 / 64])
def test_add_context_sums_the_saved_input_and_output_rows(factor):
    save_scaled_vectors(train_text(TEXT, size=16), factor)
    summed = train_text(TEXT, init_from="scaled.bin", add_context=True)
    inputs = train_text(TEXT, init_from="scaled.bin", save_context="outputs.bin")
    np.testing.assert_allclose(
        summed.matrix, inputs.matrix + w2vcli.load("outputs.bin").matrix, 1e-6
    )


def repeat_pairs(**counts):
    return "".join(f"{word} top\n" * count for word, count in counts.items())


def test_max_vocab_keeps_the_most_frequent_words_of_all_runs():
    train_text(repeat_pairs(a=900, b=500, c=300), size=4, max_vocab=4, checkpoint="0.ck")
    second = train_text(repeat_pairs(x=600, b=200, y=250), init_from="0.ck", checkpoint="1.ck")
    assert set(second.words) == {"</s>", "top", "a", "b", "x"}
    # A dropped word keeps its count: 300 + 350 for c, and 250 + 300 for y.
    third = train_text(repeat_pairs(c=350, y=300), init_from="1.ck", checkpoint="2.ck")
    assert set(third.words) == {"</s>", "top", "a", "b", "c"}
    assert train_text(repeat_pairs(a=10), init_from="2.ck", max_vocab=2).words == [
        "</s>",
        "top",
        "a",
    ]


@pytest.mark.parametrize("init_from", ["old.ck", "old.bin"])
@pytest.mark.parametrize("overrides", [{}, {"subwords": True, "bucket": 1000}, {"freeze": True}])
def test_word_outside_read_vocab_is_removed_from_all_outputs(init_from, overrides):
    text = repeat_pairs(a=300, erased=200, absent=100, seldom=2)
    fresh_overrides = {name: value for name, value in overrides.items() if name != "freeze"}
    old = train_text(text, size=4, checkpoint="old.ck", output="old.bin", **fresh_overrides)
    Path("vocab.txt").write_text("top 500\na 300\nabsent 100\n")
    options = {
        "init_from": init_from,
        "read_vocab": "vocab.txt",
        "checkpoint": "new.ck",
        "resume": True,
    }
    for _ in range(2):  # the second run resumes a finished one
        with pytest.warns(w2vcli.W2VWarning, match="lacks 1 of the 3 words"):
            new = train_text(repeat_pairs(a=300, erased=200), **options, **overrides)
        assert new.words == ["</s>", "top", "a", "absent"]
    assert new.similarity("a", old["a"]) > 0.9
    checkpoint_bytes = Path("new.ck").read_bytes()
    assert b"erased" not in checkpoint_bytes
    assert b"seldom" not in checkpoint_bytes
    model = parse_checkpoint("new.ck", iter([checkpoint_bytes])).model
    assert model.words == [b"</s>", b"top", b"a", b"absent"]


def test_settings_are_equal_only_if_their_results_are_equal():
    train_text(TEXT, size=8, cbow=False, window=2, checkpoint="old.ck")
    explicit = TrainSettings(cbow=True, window=5)
    candidates = [TrainSettings(), explicit, TrainSettings(window=5, cbow=True)]
    candidates += [pickle.loads(pickle.dumps(explicit)), TrainSettings(epochs=5)]
    results = [
        train_text(TEXT, settings=settings, init_from="old.ck").matrix for settings in candidates
    ]
    expected = [False, True, True, True, False]
    assert [settings == explicit for settings in candidates] == expected
    assert [np.array_equal(result, results[1]) for result in results] == expected
    assert len(set(candidates)) == 3
    assert repr(explicit) == "TrainSettings(cbow=True, window=5)"
