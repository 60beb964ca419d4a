"""Synthetic shopping sessions, with known item categories, new items and category drift."""

from itertools import pairwise

import numpy as np


class EventLogGenerator:
    def __init__(self, item_count, category_count, session_count):
        self._rng = np.random.default_rng(0)
        self._category_count, self._session_count = category_count, session_count
        self._categories = self._rng.integers(category_count, size=item_count)
        self._popularity = self._rng.lognormal(0, 1, item_count)

    def update_catalog(self):
        """Add 2% more items, and move 1% to other categories. Return the new items' names."""
        item_count, rng = len(self._categories), self._rng
        is_moved, new_count = rng.random(item_count) < 0.01, item_count // 50
        self._categories[is_moved] = rng.integers(self._category_count, size=is_moved.sum())
        new_categories = rng.integers(self._category_count, size=new_count)
        self._categories = np.append(self._categories, new_categories)
        self._popularity = np.append(self._popularity, rng.lognormal(0.5, 1, new_count))
        return [str(item) for item in range(item_count, item_count + new_count)]

    def generate_sessions(self):
        """Return a day's sessions of 8 items: 90% from one category, and 10% from any."""
        rng, popularity, sessions = self._rng, self._popularity, []
        for category in range(self._category_count):
            weights = popularity * (self._categories == category)
            probabilities = 0.9 * weights / weights.sum() + 0.1 * popularity / popularity.sum()
            shape = (self._session_count // self._category_count, 8)
            sessions += rng.choice(len(weights), shape, p=probabilities).astype(str).tolist()
        return [sessions[i] for i in rng.permutation(len(sessions))]

    def compute_category_purity(self, vectors, items):
        """Return the fraction of the top 10 neighbors of `items` that have the item's category."""
        known_items = [item for item in items if item in vectors]
        results = vectors.similar_to_each(known_items)
        neighbor_ids = [[int(word) for word, _ in neighbors] for neighbors in results]
        expected = self._categories[np.array(known_items, int)]
        return (self._categories[neighbor_ids] == expected[:, None]).mean()


def compute_hit_rate(vectors, sessions):
    """Return how often the next item of a session is a top 10 neighbor of the current one."""
    pairs = [(a, b) for items in sessions for a, b in pairwise(items) if a != b]
    known_items = sorted({a for a, _ in pairs if a in vectors})
    neighbors = dict(zip(known_items, map(dict, vectors.similar_to_each(known_items)), strict=True))
    return np.mean([b in neighbors.get(a, ()) for a, b in pairs])
