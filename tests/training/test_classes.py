from types import SimpleNamespace

import numpy as np
import pytest
from support import generate_cluster_lines, run_cli, write_source

from w2vcli._native.fast import list_instruction_sets
from w2vcli.training.kmeans import find_classes


def compute_expected_classes(vectors, class_count):
    classes = np.arange(len(vectors)) % class_count
    for _ in range(10):
        sums = np.zeros((class_count, vectors.shape[1]))
        np.add.at(sums, classes, vectors)
        norms = np.linalg.norm(sums, axis=1)
        scores = vectors @ sums.T / np.where(norms, norms, 1)
        classes = np.where(norms > 0, scores, -np.inf).argmax(axis=1)
    return classes.tolist()


@pytest.mark.parametrize("simd", list_instruction_sets())
@pytest.mark.parametrize(
    ("row_count", "dim", "class_count"), [(301, 37, 70), (50, 1, 20), (9, 100, 1), (10, 5, 1000)]
)
def test_classes_match_numpy(monkeypatch, simd, row_count, dim, class_count):
    monkeypatch.setenv("W2V_SIMD", simd)
    vectors = np.random.default_rng(row_count).normal(size=(row_count, dim)).astype(np.float32)
    model = SimpleNamespace(input_weights=np.pad(vectors, [(0, 0), (0, -dim % 16)]), size=dim)
    assert find_classes(model, class_count, thread_count=3) == compute_expected_classes(
        vectors, class_count
    )


@pytest.mark.parametrize("engine", ["fast", "exact"])
def test_no_class_mixes_planted_clusters(engine):
    write_source(generate_cluster_lines(5, 40, 15, 100_000))
    output = run_cli("train", "corpus.txt", "-o", "-", "-classes", "40", "--engine", engine).stdout
    (eos_word, _), *records = (line.split(" ") for line in output.decode().splitlines())
    assert (eos_word, len(records)) == ("</s>", 200)
    classes = {int(class_id) for _, class_id in records}
    assert classes <= set(range(40))
    assert len({(word[0], class_id) for word, class_id in records}) == len(classes)
