"""The scores of differential_benchmark.py, in percent. They use NumPy alone, not w2v's search."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2vcli import Vectors

type Lines = list[list[str]]


@dataclass(frozen=True)
class Case:
    name: str
    make_lines: Callable[[], Lines]
    score: Callable[[Vectors], float]
    settings: Mapping[str, Any]  # keywords of w2vcli.train


def normalize_rows(matrix: NDArray[np.float32]) -> NDArray[np.float32]:
    norms = np.linalg.norm(matrix, axis=1, keepdims=True)
    return np.asarray(matrix / norms.clip(1e-30))


def find_neighbors(
    matrix: NDArray[np.float32], k: int = 10, rows: slice = slice(None)
) -> NDArray[np.int64]:
    """Return the indices of the `k` nearest other rows by cosine, for each of `rows`, unordered."""
    unit, neighbors = normalize_rows(matrix), []
    queries = np.arange(len(unit))[rows]
    for batch in np.array_split(queries, len(queries) // 1000 + 1):
        distances = -unit[batch] @ unit.T
        distances[np.arange(len(batch)), batch] = np.inf
        neighbors.append(distances.argpartition(k)[:, :k].copy())
    return np.concatenate(neighbors)


def measure_overlap(neighbors: Sequence[NDArray[np.int64]]) -> float:
    """Return the percentage of neighbors that consecutive runs share, or NaN for a single run."""
    shared = [(a[:, :, None] == b[:, None]).any(axis=2).mean() for a, b in pairwise(neighbors)]
    return 100 * float(np.mean(shared or np.nan))


def score_purity(vectors: Vectors, k: int = 10) -> float:
    """Return the percentage of each item's `k` nearest items that are in its cluster."""
    items = [word for word in vectors if "_" in word]
    clusters = np.array([item.split("_")[0] for item in items])
    return 100 * float(np.mean(clusters[find_neighbors(vectors[items], k)] == clusters[:, None]))


def score_hit_rate(held_out: Lines, vectors: Vectors) -> float:
    """Return how often an item's 10 nearest neighbors include the next item of its line."""
    rows = {word: row for row, word in enumerate(vectors)}
    neighbors = find_neighbors(vectors.matrix)
    pairs = [(a, b) for line in held_out for a, b in pairwise(line) if a != b]
    hits = sum(a in rows and rows.get(b, -1) in neighbors[rows[a]] for a, b in pairs)
    return 100 * hits / len(pairs)


def score_overlapping_kmers(vectors: Vectors) -> float:
    """Return the percentage of each 4-mer's 8 nearest neighbors that share 3 bases with it."""
    kmers = vectors.words[1:]
    matches = [
        bool({kmer[1:], kmer[:-1]} & {kmers[row][1:], kmers[row][:-1]})
        for kmer, rows in zip(kmers, find_neighbors(vectors[kmers], 8), strict=True)
        for row in rows
    ]
    return 100 * float(np.mean(matches))


def _fit_logistic(features: NDArray[np.float64], labels: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return the weights of L2-regularized logistic regression (C = 1), by Newton's method."""
    weights = np.zeros(features.shape[1])
    for _ in range(12):
        probabilities = 0.5 + 0.5 * np.tanh(features @ weights / 2)
        hessian = (features.T * (probabilities * (1 - probabilities))) @ features
        gradient = features.T @ (probabilities - labels) + weights
        weights -= np.linalg.solve(hessian + np.eye(len(weights)), gradient)
    return weights


def score_micro_f1(labels: Mapping[str, Sequence[str]], vectors: Vectors) -> float:
    """Classify nodes as DeepWalk's authors do: one-vs-rest logistic regression, which predicts as
    many labels as a node has. Each half of the nodes is predicted from the other."""
    nodes = [node for node in labels if node in vectors]
    classes = sorted({label for node in nodes for label in labels[node]})
    truth = np.array([[label in labels[node] for label in classes] for node in nodes])
    features = np.column_stack([vectors[nodes], np.ones(len(nodes))])
    is_first_half = np.random.default_rng(0).random(len(nodes)) < 0.5
    scores = np.zeros(truth.shape)
    for is_training in (is_first_half, ~is_first_half):
        weights = [_fit_logistic(features[is_training], column) for column in truth[is_training].T]
        scores[~is_training] = features[~is_training] @ np.transpose(weights)
    is_predicted = (-scores).argsort().argsort() < truth.sum(axis=1, keepdims=True)
    return 100 * float((is_predicted & truth).sum() / truth.sum())
