"""Training with float16 storage. These tests set its minimum model size to 0."""

from dataclasses import replace

import numpy as np
import pytest
from support import (
    compute_cluster_purity,
    generate_cluster_lines,
    generate_zipf_lines,
    open_fast_engine,
    train_model,
    write_source,
)

import w2vcli
from w2vcli._native.fast import list_instruction_sets
from w2vcli.data.model import TrainingState
from w2vcli.errors import W2VError
from w2vcli.progress import SILENT
from w2vcli.settings import TrainSettings
from w2vcli.training import plan

pytestmark = pytest.mark.skipif(
    not list_instruction_sets(use_float16=True), reason="this CPU has no float16 kernels"
)
SINGLE_OBJECTIVE_MODES = [
    {"cbow": cbow, "hs": hs, "negative": 5 - 5 * hs} for cbow in (True, False) for hs in (0, 1)
]


@pytest.fixture(autouse=True)
def disable_size_thresholds(monkeypatch):
    monkeypatch.setattr(plan, "MIN_FLOAT16_BYTES", dict.fromkeys(plan.MIN_FLOAT16_BYTES, 0))
    monkeypatch.setattr(plan, "MIN_WORDS_PER_THREAD", 1)


@pytest.fixture(scope="module")
def cluster_text():
    return generate_cluster_lines(20, 20, 15, 60_000)


def is_float16_exact(matrix):
    return (matrix == matrix.astype(np.float16)).all()


def train_in_both_precisions(monkeypatch, text, settings, threads=1):
    float16_run = train_model(write_source(text), settings, threads=threads)
    with monkeypatch.context() as patch:
        patch.setattr(plan, "MIN_FLOAT16_BYTES", dict.fromkeys(plan.MIN_FLOAT16_BYTES, 2**60))
        float32_run = train_model(write_source(text), settings, threads=threads)
    assert is_float16_exact(float16_run.model.input_weights)
    assert not is_float16_exact(float32_run.model.input_weights)
    return float32_run, float16_run


@pytest.mark.parametrize("mode", SINGLE_OBJECTIVE_MODES)
@pytest.mark.parametrize("simd", list_instruction_sets(use_float16=True))
@pytest.mark.parametrize(("threads", "deterministic"), [(1, False), (4, False), (4, True)])
def test_clusters_are_recovered_as_well_as_in_float32(
    monkeypatch, cluster_text, mode, simd, threads, deterministic
):
    monkeypatch.setenv("W2V_SIMD", simd)
    settings = TrainSettings(size=37, deterministic=deterministic, **mode)
    float32_run, float16_run = train_in_both_precisions(
        monkeypatch, cluster_text, settings, threads
    )
    assert compute_cluster_purity(float16_run.model, 20) > 0.99
    if deterministic or threads == 1:
        assert float16_run.epochs[-1].mean_loss == pytest.approx(
            float32_run.epochs[-1].mean_loss, rel=0.01
        )


@pytest.mark.parametrize("mode", SINGLE_OBJECTIVE_MODES)
@pytest.mark.parametrize("type_count", [3, 300])
def test_long_run_at_min_learning_rate_matches_float32_loss(monkeypatch, mode, type_count):
    # Most of these updates are below half an ULP, so rounding to nearest would discard them.
    settings = TrainSettings(size=20, epochs=100, sample=0, **mode)
    settings = replace(settings, alpha=0.21 * settings.default_learning_rate)
    float32_run, float16_run = train_in_both_precisions(
        monkeypatch, generate_zipf_lines(5000, type_count=type_count), settings
    )
    assert float16_run.epochs[-1].mean_loss == pytest.approx(
        float32_run.epochs[-1].mean_loss, rel=0.003
    )


@pytest.mark.parametrize("word_count", [2, 4095, 4096, 20_001])
def test_pause_does_not_change_result(word_count):
    text = " ".join(f"w{word}" for word in range(word_count)) + "\n"
    settings, models = TrainSettings(size=40, min_count=1, sample=0, epochs=3), []
    for should_pause in (None, lambda: True):
        with open_fast_engine(text, settings) as engine:
            model = engine.model
            eos_row = model.input_weights[0].astype(np.float16)  # </s> is never trained
            for _ in engine.train(TrainingState(), SILENT, should_pause):
                assert should_pause is None or is_float16_exact(model.input_weights)
        assert (model.input_weights[0] == eos_row).all()
        assert abs(model.vectors).max(axis=1).min() > 0
        models.append(model)
    for uninterrupted, paused in zip(*(model.matrices for model in models), strict=True):
        np.testing.assert_array_equal(uninterrupted, paused)
        assert not uninterrupted[:, 40:].any()


def test_output_weights_are_converted_back_only_on_request():
    sources, settings = write_source(generate_zipf_lines(5000)), TrainSettings(size=20)
    with_outputs, without_outputs = (
        train_model(sources, settings, threads=1, needs_output_weights=is_needed).model
        for is_needed in (True, False)
    )
    assert with_outputs.output_weights.any()
    assert without_outputs.output_weights is None
    np.testing.assert_array_equal(with_outputs.input_weights, without_outputs.input_weights)


def test_api_predicts_and_finished_run_resumes_to_identical_weights(tmp_path):
    lines = [line.split() for line in generate_zipf_lines(5000).splitlines()]
    baseline = w2vcli.train(lines, size=20, threads=1)
    assert is_float16_exact(baseline.matrix)
    assert baseline.similar(baseline.words[1], predict=True)
    for _ in range(2):
        checkpointed = w2vcli.train(
            lines, size=20, threads=1, checkpoint=tmp_path / "c", resume=True
        )
        np.testing.assert_array_equal(checkpointed.matrix, baseline.matrix)


def test_frozen_warm_start_preserves_pretrained_weights(tmp_path):
    lines = [line.split() for line in generate_zipf_lines(5000).splitlines()]
    words = sorted({word for line in lines for word in line})
    pretrained = np.random.default_rng(0).normal(0, 0.3, (len(words), 20)).astype(np.float32)
    w2vcli.Vectors.from_arrays(words, pretrained).save(tmp_path / "pretrained.bin")
    updated = w2vcli.train(
        [*lines, *[["new", "word"]] * 9], init_from=tmp_path / "pretrained.bin", freeze=True
    )
    np.testing.assert_array_equal([updated[word] for word in words], pretrained)


@pytest.mark.parametrize(
    "overrides", [{"alpha": 0.001}, {"hs": 1}, {"subwords": True, "bucket": 99}]
)
def test_unsupported_settings_use_float32(overrides):
    result = train_model(
        write_source(generate_zipf_lines(5000)), TrainSettings(size=20, **overrides)
    )
    assert not is_float16_exact(result.model.input_weights)


def test_divergence_is_an_error():
    with pytest.raises(W2VError, match="diverged"):
        train_model(
            write_source(generate_zipf_lines(50_000)),
            TrainSettings(alpha=50),
            needs_output_weights=False,
        )
