from contextlib import closing

import numpy as np
import pytest

from w2vcli.ngrams.memory_budget import MemoryBudget
from w2vcli.ngrams.sorted_runs import SortedRuns


@pytest.mark.parametrize(
    "available_bytes", [0, 20_000, 10**9], ids=["on disk", "partly", "in memory"]
)
@pytest.mark.parametrize("combine", ["sum", "min"])
@pytest.mark.parametrize(
    "field_limits",
    [[3], [2**32 - 1], [50, 50], [2**32 - 1, 2, 2**31], [2] * 12, [1, 2**20] * 6],
    ids=str,
)
def test_combined_runs_match_a_dictionary(available_bytes, combine, field_limits):
    rng, key_width = np.random.default_rng(0), len(field_limits)
    # Few distinct values in each field, so that long prefixes tie.
    fields = [rng.choice(rng.integers(limit, size=40), 6000) for limit in field_limits]
    values = rng.integers(2**50, size=6000)
    records = np.column_stack([*fields, values % 2**32, values >> 32]).astype(np.uint32)
    expected = {}
    for key, value in zip(
        map(tuple, records[:, :key_width].tolist()), values.tolist(), strict=True
    ):
        expected.setdefault(key, []).append(value)
    reduce = {"sum": sum, "min": min}[combine]

    budget = MemoryBudget(thread_count=3, block_size=500, available_bytes=available_bytes)
    with closing(SortedRuns(budget, key_width, key_width + 2, combine)) as runs:
        runs.extend(np.copy, np.split(records, [0, 1, 30, 3000, 3100, 3200, 3300, 3500, 4000]))
        blocks = list(runs.map_blocks(np.copy, complete_contexts=True))
    assert budget.available_bytes == available_bytes
    result = [
        (tuple(row[:key_width]), row[-2] + (row[-1] << 32)) for row in np.vstack(blocks).tolist()
    ]
    assert result == sorted((key, reduce(group)) for key, group in expected.items())
    contexts = [{tuple(row) for row in block[:, : key_width - 1].tolist()} for block in blocks]
    assert sum(map(len, contexts)) == len(set().union(*contexts))
