"""Synchronous training: identical output under any CPU load, in bounded memory."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import psutil
import pytest
from support import (
    MODES,
    compute_cluster_purity,
    generate_cluster_lines,
    generate_zipf_lines,
    get_error_message,
    open_fast_engine,
    train_model,
    write_source,
)

from w2vcli._native.fast import list_instruction_sets
from w2vcli.data.model import TrainingState
from w2vcli.progress import SILENT
from w2vcli.settings import TrainSettings
from w2vcli.training import plan
from w2vcli.training.engines import base as engine_module
from w2vcli.training.sync_schedule import SyncSchedule, slice_rounds


@pytest.fixture(autouse=True)
def disable_thread_limit(monkeypatch):
    monkeypatch.setattr(plan, "MIN_WORDS_PER_THREAD", 1)


@pytest.fixture(scope="module")
def text():
    return generate_zipf_lines(300_000, type_count=6000)


@pytest.fixture(scope="module")
def cluster_text():
    return generate_cluster_lines(100, 20, 15, 100_000) * 8


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("threads", [2, 3, 16])
def test_runs_that_compete_for_cpus_give_identical_weights(text, mode, threads):
    sources = write_source(text)
    settings = TrainSettings(size=8, epochs=1, deterministic=True, **mode)

    def train_weights(_):
        result = train_model(sources, settings, threads=threads)
        assert result.plan.thread_count == threads
        return b"".join(matrix.tobytes() for matrix in result.model.matrices), result.epochs[0]

    with ThreadPoolExecutor(3) as pool:
        assert len({train_weights(0), *pool.map(train_weights, range(3))}) == 1


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_pauses_do_not_change_the_result(monkeypatch, text, threads):
    monkeypatch.setattr(engine_module, "_SEGMENT_SECONDS", 0)
    settings, results = TrainSettings(size=8, epochs=2, hs=True, deterministic=True), []
    for should_pause in (None, lambda: True):
        with open_fast_engine(text, settings, threads) as engine:
            sync_points = list(engine.train(TrainingState(), SILENT, should_pause))
        results.append(
            (len(sync_points), engine.model.input_weights.tobytes(), sync_points[-1].words)
        )
    assert results[0][0] == 2 < results[1][0]
    assert results[0][1:] == results[1][1:]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("simd", list_instruction_sets())
def test_sixteen_threads_recover_planted_clusters(monkeypatch, cluster_text, mode, simd):
    monkeypatch.setenv("W2V_SIMD", simd)
    sources = write_source(cluster_text)
    settings = TrainSettings(size=16, epochs=2, deterministic=True, **mode)
    assert compute_cluster_purity(train_model(sources, settings, threads=16).model, 20) > 0.99


@pytest.mark.parametrize("cbow", [False, True])
def test_noisy_correlated_deltas_are_not_summed(cluster_text, cbow):
    # Every row converges within a round, so summing 16 deltas would multiply the loss.
    sources = write_source(cluster_text)
    settings = TrainSettings(size=16, epochs=2, deterministic=True, cbow=cbow)
    single_thread, multi_thread = (
        train_model(sources, settings, threads=threads) for threads in (1, 16)
    )
    assert multi_thread.plan.thread_count == 16
    assert multi_thread.epochs[-1].mean_loss < 1.5 * single_thread.epochs[-1].mean_loss


def test_thread_memory_is_limited_to_accessed_rows():
    text = " ".join(map(str, range(500_000)))
    settings = TrainSettings(min_count=1, size=64, epochs=1, deterministic=True)
    with open_fast_engine(text, settings, 32) as engine:
        engine.model.output_weights[:] = 0
        initial_rss = psutil.Process().memory_info().rss
        with closing(engine.train(TrainingState(), SILENT)) as sync_points:
            next(sync_points)
        rss_growth = psutil.Process().memory_info().rss - initial_rss
    assert rss_growth < 3 * sum(matrix.nbytes for matrix in engine.model.matrices)


def test_frequent_rows_merge_most_often_and_segment_end_merges_all_rows():
    schedule = SyncSchedule(round_blocks=3, every_round_rows=10, doublings=2)
    rounds = schedule.list_rounds(epoch=1, block_count=20, row_count=99)
    assert rounds.tolist() == [[3, 10], [6, 20], [9, 10], [12, 99], [15, 10], [18, 20], [20, 99]]
    np.testing.assert_array_equal(schedule.list_rounds(0, 20, 99)[:4, 1], [99, 99, 10, 99])
    assert slice_rounds(rounds, 3, 10).tolist() == [[6, 20], [9, 10], [10, 99]]
    assert slice_rounds(rounds, 12, 15).tolist() == [[15, 99]]


@pytest.mark.parametrize("flags", ["--deterministic -threads 2", "--checkpoint c"])
def test_exact_engine_rejects_unsupported_flags(old_output, flags):
    command = ["train", "corpus.txt", "-o", "v.bin", "--engine", "exact", *flags.split()]
    assert "needs the fast engine" in get_error_message(*command, status=2)
