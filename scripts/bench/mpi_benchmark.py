"""Time two ranks over a rate-limited link, and predict a cluster's times from the measured costs.

The link joins two temporary network namespaces, so it needs Linux, root and iproute2.
"""

import json
import math
import os
import shlex
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import product
from statistics import median
from typing import NamedTuple

import numpy as np
from runner import Case, Row, Runner

from w2vcli._native.deltas import DeltaChunk, get_packet_bytes
from w2vcli._native.training_run import get_row_stride
from w2vcli._native.words import BLOCK_TOKENS
from w2vcli.data.model import allocate_aligned_zeros
from w2vcli.system.mpi import MpiJob
from w2vcli.system.threads import ThreadPool
from w2vcli.training.distributed.rank_sync import BLOCKING_SYNC_ROWS
from w2vcli.training.distributed.row_exchange import COARSE_BITS, FINE_BITS, SLICE_ROWS, Exchange
from w2vcli.training.sync_schedule import make_rank_schedule

MATRIX_COUNT, EPOCH_COUNT = 2, 5
TCP_ENVIRONMENT = "UCX_TLS=tcp UCX_NET_DEVICES=wire MPIR_CVAR_NOLOCAL=1"


class Workload(NamedTuple):
    token_count: float
    row_count: int
    dim: int
    core_count: int
    exchange_speedup: int  # on all cores, relative to one
    single_machine_seconds: float


class Link(NamedTuple):
    bits_per_second: float
    overhead: float  # bytes on the wire per byte of payload
    round_seconds: float  # between two ranks, with an almost empty payload


# The speed per core and the speedup are assumptions. The exchange is memory-bound.
CLUSTER_WORKLOAD = Workload(1e10, 2_000_000, 300, 32, 8, EPOCH_COUNT * 1e10 / (32 * 2e6))


@contextmanager
def create_linked_namespaces(runner: Runner) -> Iterator[list[str]]:
    names, run = [f"w2v-{os.getpid()}-{rank}" for rank in range(2)], runner.run_command
    limit = f"tbf rate {runner.options.megabits}mbit burst 128kb latency 50ms"
    with ExitStack() as cleanup:
        for name in names:
            run(f"ip netns add {name}")
            cleanup.callback(run, f"ip netns delete {name}")
        run(f"ip -n {names[0]} link add wire type veth peer name wire netns {names[1]}")
        for host, name in enumerate(names, 1):
            run(f"ip -n {name} address add 192.0.2.{host}/24 dev wire")
            run(f"ip -n {name} link set lo up && ip -n {name} link set wire up")
            run(f"tc -n {name} qdisc add dev wire root {limit}")
        time.sleep(1.5)  # UCX ignores a device until the kernel reports it as running
        yield names


def build_link_command(namespaces: list[str], command: str) -> str:
    ranks = (f"-n 1 ip netns exec {name} env {TCP_ENVIRONMENT} {command}" for name in namespaces)
    return f"mpiexec {' : '.join(ranks)}"


def time_empty_round() -> None:
    """As one of two ranks, make the calls that the engine makes between two rounds."""
    mpi_job, times = MpiJob(), []
    exchange = Exchange(mpi_job, allocate_aligned_zeros(16, 16), np.ones(16, "f"), ThreadPool(), 1)
    for _ in range(300):
        start = time.perf_counter()
        mpi_job.barrier()
        for _ in range(MATRIX_COUNT):
            exchange.merge_rows(np.ones(16, np.uint8), 0, FINE_BITS, is_final=False)
        mpi_job.gather(0)
        times.append(time.perf_counter() - start)
    if not mpi_job.rank:
        print(median(times))


@cache
def measure_row_costs(dim: int, rank_count: int, bits: int) -> tuple[float, float]:
    """Return one core's seconds per row to pack and apply it, and to merge this rank's shard.

    Every rank has changed every row, and the matrix is larger than the CPU cache."""
    stride = get_row_stride(dim)
    row_count = 2**27 // (4 * stride) // (8 * rank_count) * (8 * rank_count)
    matrix, snapshots = (
        allocate_aligned_zeros(row_count, stride),
        allocate_aligned_zeros(row_count, stride),
    )
    matrix[:], snapshots[:] = np.random.default_rng(0).normal(size=stride), 0
    flags = np.full((rank_count, row_count // 8), 255, np.uint8)
    chunk = DeltaChunk(
        matrix, snapshots, np.ones(row_count, "f"), flags, 0, bits, updates_weights=True
    )

    def time_step(step: Callable[[int, int], None]) -> float:
        times = []
        for _ in range(3):
            start = time.thread_time()
            step(0, row_count)
            times.append(time.thread_time() - start)
        return median(times) / row_count

    pack_seconds = time_step(chunk.pack)
    chunk.received[:] = chunk.merged[:] = chunk.sent
    merge_seconds = time_step(chunk.merge)
    return pack_seconds + time_step(chunk.apply), merge_seconds


def predict_run(job: Workload, rank_count: int, link: Link, is_deterministic: bool = False) -> Row:
    """Predict the training time and each rank's traffic, assuming that every row changes."""

    def predict_exchange(row_count: int, bits: int) -> tuple[float, float]:
        packets = (
            2 * (rank_count - 1) / rank_count * get_packet_bytes(get_row_stride(job.dim), bits)
        )
        byte_count = MATRIX_COUNT * row_count * (packets + (rank_count - 1) / 8)
        wire = 8 * byte_count * link.overhead / link.bits_per_second
        costs = measure_row_costs(job.dim, rank_count, bits)
        pack, merge = (MATRIX_COUNT * row_count * cost / job.exchange_speedup for cost in costs)
        # Other threads pack and apply chunks while one is in transit.
        chunk_count = max(row_count / (SLICE_ROWS * rank_count), 1) if job.core_count > 1 else 1
        overlap = min(wire, pack) * (1 - 1 / chunk_count)
        latency = link.round_seconds * math.log2(rank_count) * bool(row_count)
        return latency + wire + pack + merge - overlap, byte_count

    block_count = math.ceil(job.token_count / BLOCK_TOKENS / rank_count)
    schedule = make_rank_schedule(
        block_count * EPOCH_COUNT, rank_count, job.core_count, job.row_count
    )
    block_seconds = job.single_machine_seconds / (block_count * EPOCH_COUNT * rank_count)
    row_seconds = MATRIX_COUNT * sum(measure_row_costs(job.dim, rank_count, COARSE_BITS))
    seconds = byte_count = background_seconds = contention = 0.0
    for epoch in range(EPOCH_COUNT):
        start = 0
        for stop, row_count in schedule.list_rounds(epoch, block_count, job.row_count).tolist():
            is_blocking = is_deterministic or (epoch + 1, stop) == (EPOCH_COUNT, block_count)
            deferred_count = 0 if is_blocking else max(row_count - BLOCKING_SYNC_ROWS, 0)
            wait, blocking_bytes = predict_exchange(row_count - deferred_count, FINE_BITS)
            seconds += max(block_seconds * (stop - start) + contention, background_seconds) + wait
            contention = deferred_count * row_seconds / job.core_count
            background_seconds, background_bytes = predict_exchange(deferred_count, COARSE_BITS)
            byte_count, start = byte_count + blocking_bytes + background_bytes, stop
    return {"Training seconds": seconds, "MB sent by each": byte_count / 1e6}


def predict_cluster(link: Link) -> Iterator[Row]:
    job = CLUSTER_WORKLOAD
    for rank_count, is_deterministic, gigabits in product((8, 32), (False, True), (10, 100)):
        name = f"{rank_count} machines, {gigabits} Gbit/s" + ", --deterministic" * is_deterministic
        fast_link = link._replace(bits_per_second=gigabits * 1e9)
        row: Row = {"Predicted": name} | predict_run(job, rank_count, fast_link, is_deterministic)
        row["Speedup"] = job.single_machine_seconds / row["Training seconds"]
        for bits in (FINE_BITS, COARSE_BITS):
            row[f"ns per {bits}-bit row"] = 1e9 * sum(measure_row_costs(job.dim, rank_count, bits))
        yield row


def measure_mpi(runner: Runner) -> Iterator[list[Row]]:
    """Yield the tables of the mpi suite."""
    if not runner.is_installed("mpiexec"):
        return
    train = "w2v train @corpus.txt -o out.bin -cbow 0 -threads 1 --report report.json"
    variants = {"w2v, two ranks in shared memory": f"mpiexec -n 2 {train} --mpi"}
    case = Case("skip-gram", train, variants, "job summarize_report report.json", run_count=1)
    if os.geteuid() or not shutil.which("tc"):
        print("\nSkipped the link and the predictions, which need root and iproute2.")
        yield runner.run_case(case)
        return
    megabits = runner.options.megabits
    with create_linked_namespaces(runner) as names:
        variants[f"w2v, two ranks at {megabits} Mbit/s"] = build_link_command(
            names, f"{train} --mpi"
        )
        single, *_, linked = rows = runner.run_case(case)
        reports = (runner.run_command(f"tc -n {name} -s -j qdisc show dev wire") for name in names)
        wire_bytes = sum(json.loads(report)[0]["bytes"] for report in reports)
        probe = build_link_command(names, shlex.join([sys.executable, __file__]))
        round_seconds = float(runner.run_command(probe))
    overhead = wire_bytes / (2e6 * linked["MB sent by each"] * (runner.options.runs or 1))
    link = Link(megabits * 1e6, overhead, round_seconds)
    job = Workload(single["Words"], int(single["Rows"]), 100, 1, 1, single["Training seconds"])
    yield [*rows, {"Job": case.name, "Program": "the link, predicted"} | predict_run(job, 2, link)]
    yield [{"Wire bytes per payload byte": overhead, "Empty round, ms": 1e3 * round_seconds}]
    yield list(predict_cluster(link))


if __name__ == "__main__":
    time_empty_round()
