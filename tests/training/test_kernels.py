"""Every instruction set that the machine can run, against NumPy.

To test another processor's kernels, set KERNEL_CC to a cross compiler and KERNEL_RUNNER to an
emulator.
"""

import os
import platform
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from support import ROOT, compute_merge_scale

LANES, ALPHA = 8, 0.25
MAX_INPUT_STEP, MAX_OUTPUT_STEP = 0.4, 0.25
DIMS = [1, 7, 16, 20, 37, 50, 80, 90, 100, 128, 129, 144, 160, 300, 1000]


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """A command for each instruction set and each storage type."""
    directory = tmp_path_factory.mktemp("kernels")
    compiler = shlex.split(os.environ.get("KERNEL_CC", "cc"))
    compiler += [
        "-std=c11",
        "-O3",
        "-ffp-contract=off",
        "-Wall",
        "-Wextra",
        "-Werror",
        f"-I{ROOT / 'csrc'}",
    ]
    sources = [*ROOT.glob("csrc/kernels/*.c"), ROOT / "tests/kernel_step.c"]
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(lambda c: subprocess.check_call([*compiler, "-c", c], cwd=directory), sources)
        )
    subprocess.check_call([*compiler, *directory.glob("*.o"), "-lm", "-o", directory / "step"])
    command = [*shlex.split(os.environ.get("KERNEL_RUNNER", "")), directory / "step"]
    names = subprocess.check_output(command, text=True).splitlines()
    assert "portable float32" in names
    return [[*command, *name.split()] for name in names]


@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs qemu-user")
@pytest.mark.skipif(
    platform.machine() != "x86_64" or "KERNEL_CC" in os.environ,
    reason="emulates the program's architecture",
)
@pytest.mark.parametrize("feature", ["", "f16c", "fma", "avx2", "popcnt"])
def test_avx2_kernels_require_all_their_cpu_features(programs, feature):
    command = ["qemu-x86_64", "-cpu", "Haswell" + f",-{feature}" * bool(feature), programs[0][0]]
    names = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).splitlines()
    assert ("avx2 float32" in names, "portable float32" in names) == (not feature, True)


def check_kernels(
    programs,
    action,
    initial,
    expected,
    *,
    scratch_rows=0,
    numbers=(),
    values=(),
    loss=0,
    write_count=2,
):
    """`initial` and `expected` are lists of 2-D arrays. kernel_step.c documents the others."""
    initial, expected = np.vstack(initial), np.vstack(expected)
    row_count, dim = initial.shape
    padded = np.pad(initial, [(0, 0), (0, -dim % 16)])
    data = b"".join(np.asarray(array, np.float32).tobytes() for array in (padded, *values))
    for program in programs:
        name, arguments = " ".join(program[-2:]), map(str, (dim, row_count, scratch_rows, *numbers))
        output = subprocess.check_output([*program, action, *arguments], input=data)
        floats = np.frombuffer(output, np.float32)
        result = floats[:-1].reshape(padded.shape)
        assert not result[:, dim:].any(), "the padding must stay zero"
        # A float16 may be rounded either way in each of a row's `write_count` writes.
        rounding = (
            ("float16" in name) * write_count * 2**-10 * np.maximum(abs(initial), abs(expected))
        )
        rounding[:scratch_rows] = 0
        error = abs(result[:, :dim] - expected) - rounding
        assert error.max() < 2e-5 * max(abs(initial).max(), 1), name
        assert floats[-1] == pytest.approx(loss, rel=1e-4, abs=1e-4), name


def generate_rows(rng, dim, *counts, scale=1):
    """One (row_count, dim) array for each of `counts`, exactly representable in float16."""
    rows = (rng.normal(0, scale * dim**-0.25, (row_count, dim)) for row_count in counts)
    return [part.astype(np.float16).astype(float) for part in rows]


def compute_gradients(hidden, outputs, weights, ids=None):
    """Return g, under the output step limit, and the loss. `weights` is [output row, lane]."""
    z = -np.sign(weights) * (outputs @ hidden.T)
    g = ALPHA * weights * np.exp(-np.logaddexp(0, -z))
    ids = np.arange(len(g)) if ids is None else ids
    steps = np.bincount(ids, abs(g).sum(axis=1))[ids, None]
    return g / np.maximum(steps / MAX_OUTPUT_STEP, 1), (abs(weights) * np.logaddexp(0, z)).sum()


def compute_numpy_step(hidden, outputs, weights):
    """The errors, the new output rows and the loss."""
    g, loss = compute_gradients(hidden, outputs, weights)
    return g.T @ outputs, outputs + g @ hidden, loss


def limit_lr_scales(lr_scales, g, ids):
    steps = np.bincount(ids, lr_scales * abs(g).sum(axis=0))[ids]
    return (lr_scales / np.maximum(steps / MAX_INPUT_STEP, 1))[:, None]


@pytest.mark.parametrize("dim", DIMS)
@pytest.mark.parametrize(
    ("lane_count", "row_count", "positive_count", "scale"),
    [(8, 26, 10, 0.1), (8, 26, 10, 1), (6, 12, 12, 1), (4, 96, 0, 1), (2, 2, 2, 1)],
)
def test_skip_gram_step_matches_numpy(programs, dim, lane_count, row_count, positive_count, scale):
    rng = np.random.default_rng(dim)
    initial = hidden, shared = generate_rows(rng, dim, LANES, row_count)
    lr_scales, decays = rng.choice([0, 1, 1.5], (2, LANES)) * (np.arange(LANES) < lane_count)
    weights = (
        scale * rng.choice([-1.25, 0, 1], (row_count, LANES)) * (np.arange(LANES) < lane_count)
    )
    g, loss = compute_gradients(hidden, shared, weights)
    # A lane reads each positive row as the earlier lanes updated it.
    errors = g.T @ shared + np.tril(g[:positive_count].T @ g[:positive_count], -1) @ hidden
    limited = limit_lr_scales(lr_scales, g, np.arange(LANES))
    inputs = hidden / (1 + ALPHA * limited * decays[:, None]) + limited * errors
    kernel_inputs = {
        "numbers": [lane_count, positive_count, LANES, row_count],
        "values": [lr_scales, decays, np.zeros(8), weights],
    }
    check_kernels(
        programs, "skip-gram", initial, [inputs, shared + g @ hidden], loss=loss, **kernel_inputs
    )


@pytest.mark.parametrize(("input_count", "output_count"), [(1, 20), (3, 20), (8, 1), (8, 7)])
def test_repeated_row_has_one_step_limit(programs, input_count, output_count):
    rng = np.random.default_rng(0)
    initial = inputs, outputs = generate_rows(rng, 37, LANES, 20)
    input_ids, output_ids = np.arange(LANES) % input_count, np.arange(20) % output_count
    hidden, shared, weights = (
        inputs[input_ids],
        outputs[output_ids],
        rng.normal(0, 0.2, (20, LANES)),
    )
    # Repeated outputs make the errors depend on the order, so those cases freeze the inputs.
    lr_scales = np.full(LANES, float(input_count < LANES))
    g, loss = compute_gradients(hidden, shared, weights, output_ids)
    expected = [inputs.copy(), outputs.copy()]
    np.add.at(expected[0], input_ids, limit_lr_scales(lr_scales, g, input_ids) * (g.T @ shared))
    np.add.at(expected[1], output_ids, g @ hidden)
    kernel_inputs = {
        "numbers": [LANES, 0, input_count, output_count],
        "values": [lr_scales, np.zeros(16), weights],
    }
    check_kernels(
        programs, "skip-gram", initial, expected, loss=loss, write_count=20, **kernel_inputs
    )


@pytest.mark.parametrize("dim", DIMS)
@pytest.mark.parametrize(
    ("has_lane_rows", "adds_errors", "row_count", "scale"),
    [(1, 0, 4, 1), (0, 1, 14, 1), (1, 1, 6, 8)],  # the last saturates the sigmoid
)
def test_cbow_step_matches_numpy(programs, dim, has_lane_rows, adds_errors, row_count, scale):
    rng = np.random.default_rng(dim)
    initial = hidden, old_errors, outputs = generate_rows(
        rng, dim, 8, 8, 8 + row_count, scale=scale
    )
    lane_weights, shared = (
        rng.choice([0, has_lane_rows], LANES),
        rng.choice([-1.25, 0], (row_count, LANES)),
    )
    errors, outputs, loss = compute_numpy_step(
        hidden, outputs, np.vstack([np.diag(lane_weights), shared])
    )
    expected = [hidden, adds_errors * old_errors + errors, outputs]
    kernel_inputs = {
        "numbers": [has_lane_rows, adds_errors],
        "values": [np.zeros(8), lane_weights, np.zeros(8), shared],
    }
    check_kernels(programs, "cbow", initial, expected, scratch_rows=16, loss=loss, **kernel_inputs)


@pytest.mark.parametrize("dim", DIMS)
def test_hierarchical_softmax_step_matches_numpy(programs, dim):
    rng = np.random.default_rng(dim)
    lengths = rng.integers(1, 25, LANES)
    initial = hidden, _, nodes = generate_rows(rng, dim, LANES, LANES, lengths.sum())
    signs = rng.choice([-1, 0, 1], (len(nodes), 1))
    errors, nodes, loss = compute_numpy_step(
        hidden, nodes, signs * np.eye(LANES).repeat(lengths, axis=0)
    )
    kernel_inputs = {"numbers": [0, *lengths.cumsum()], "values": [np.zeros(LANES), signs]}
    check_kernels(
        programs,
        "paths",
        initial,
        [hidden, errors, nodes],
        scratch_rows=16,
        loss=loss,
        **kernel_inputs,
    )


@pytest.mark.parametrize("dim", [1, 37, 100, 161, 300])
@pytest.mark.parametrize("radius", [1, 3, 50])
def test_windows_match_numpy(programs, dim, radius):
    rng = np.random.default_rng(dim)
    line_starts, words = [0, 1, 3, 30, 31, 40], np.arange(40)
    chunks = [(start, stop, start, stop) for start, stop in pairwise(line_starts)]
    chunks[2:3] = [(3, 30, 3, 11), (3, 30, 11, 30)]
    lines, distances = np.digitize(words, line_starts), abs(words - words[:, None])
    in_window = (lines == lines[:, None]) & (distances > 0) & (distances <= radius)
    initial = _, errors, inputs = generate_rows(rng, dim, 40, 40, 40)
    errors *= 0.001
    lr_scales = rng.choice([0, 10, 30], (40, 1))
    inputs[:] = (inputs + np.sign(inputs)).astype(np.float16)  # far from 0, for the rounding
    means = in_window @ inputs / np.maximum(in_window.sum(axis=1, keepdims=True), 1)
    # Where the two chunks' windows overlap, the order of the decay and the additions would matter.
    decays = rng.choice([0, 0.01], (40, 1)) * (lines != 3)[:, None]
    expected = [
        means,
        errors,
        inputs / (1 + ALPHA * lr_scales * decays) + lr_scales * (in_window @ errors),
    ]
    kernel_inputs = {"numbers": [radius, *np.ravel(chunks)], "values": [lr_scales, decays]}
    check_kernels(programs, "windows", initial, expected, scratch_rows=80, **kernel_inputs)


@pytest.mark.parametrize("copy_count", [1, 2, 16])
@pytest.mark.parametrize("correlation", [0, 1, 100])
@pytest.mark.parametrize("length", [0.01, 0.1, 1])
def test_merge_matches_numpy(programs, copy_count, correlation, length):
    snapshot, independent, common = generate_rows(
        np.random.default_rng(copy_count), 37, 1, copy_count, 1
    )
    rows = (snapshot + length * (independent + correlation * common) / (1 + correlation)).astype(
        np.float16
    )
    deltas = rows - snapshot
    total = deltas.sum(axis=0)
    merged = snapshot + total * compute_merge_scale(deltas, 1.5)
    check_kernels(programs, "merge", [snapshot, rows], [merged, rows])


def test_merge_of_unchanged_copies_is_identity(programs):
    check_kernels(programs, "merge", [np.ones((3, 20))], [np.ones((3, 20))])
