"""A corpus that the ranks of a job read in shards, count together, and redistribute evenly."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice

from w2vcli._native.words import BlockEncoder, WordTable
from w2vcli.corpus.counting import choose_vocabulary, count_words, describe_sources
from w2vcli.corpus.encoded import (
    EncodedCorpus,
    Rows,
    VocabularyChooser,
    count_rows,
    read_id_batches,
)
from w2vcli.corpus.id_file import IdFile
from w2vcli.corpus.spill_file import Spill, SpillFile
from w2vcli.corpus.spill_merge import renumber_ids
from w2vcli.corpus.word_counter import WordCounter
from w2vcli.files.inputs import Source
from w2vcli.files.sharding import select_shard
from w2vcli.progress import Progress
from w2vcli.settings import VocabularySettings
from w2vcli.system.mpi import MpiJob

_MESSAGE_BYTES = 2**26  # that rank 0 receives
_BLOCKS_PER_MESSAGE = 64


def _collect_counts(mpi_job: MpiJob, file: SpillFile) -> None:
    """Add every rank's spills to rank 0's, in the order of the corpus."""
    size = file.size
    for rank, (spills, length) in enumerate(mpi_job.gather((file.spills, size))[1:], 1):
        if not mpi_job.rank:
            file.spills += [replace(spill, offset=spill.offset + file.size) for spill in spills]
        for offset in range(0, length, _MESSAGE_BYTES):
            byte_count = min(length - offset, _MESSAGE_BYTES)
            chunk = file.read_bytes(offset, byte_count) if rank == mpi_job.rank else b""
            file.append_bytes(mpi_job.all_to_all([chunk] + [b""] * (mpi_job.size - 1))[rank])


def _scatter_blocks(mpi_job: MpiJob, batches: Iterator[Rows], scattered: IdFile) -> None:
    """Shards differ in length and in topic, so their blocks are distributed round-robin."""
    encoder = BlockEncoder()

    def encode_blocks() -> Iterator[bytes]:
        for ids in batches:
            yield from encoder.encode_ids(ids.data)
        yield from encoder.finish()

    local = encode_blocks()
    while mpi_job.barrier(bool(batch := list(islice(local, _BLOCKS_PER_MESSAGE * mpi_job.size)))):
        messages = [
            batch[(rank - mpi_job.rank) % mpi_job.size :: mpi_job.size]
            for rank in range(mpi_job.size)
        ]
        for received in mpi_job.all_to_all(messages):
            scattered.append_blocks(received)
    scattered.pad_to(max(mpi_job.gather(scattered.block_count)))


@contextmanager
def encode_shard(
    mpi_job: MpiJob,
    sources: Sequence[Source],
    settings: VocabularySettings,
    threads: int,
    progress: Progress,
    vocabulary: WordTable | None,
    memory: int | None,
    *,
    choose: VocabularyChooser = choose_vocabulary,
) -> Iterator[EncodedCorpus]:
    """Yield this rank's ids, padded to the same block count on all ranks, and the job's counts."""
    mpi_job.require_same_value([source.size for source in sources if source.path != "-"], "corpus")
    with closing(IdFile()) as scattered:
        with closing(IdFile()) as ids, closing(WordCounter(memory, threads)) as counter:
            with mpi_job.gather_warnings():
                shard = select_shard(sources, mpi_job.rank, mpi_job.size)
                count_words(shard, counter, progress, ids.append)
            ids.finish()
            counter.finish(on_disk=True)
            assert counter.file is not None
            local_spills: list[Spill] = list(counter.file.spills)
            _collect_counts(mpi_job, counter.file)
            chosen = None
            if not mpi_job.rank:
                words, distinct = choose(
                    counter, settings, describe_sources(sources), progress, vocabulary
                )
                chosen = words.get_text() + b"\n", bytes(words.get_counts()), distinct
            text, counts, distinct = mpi_job.broadcast(chosen)
            vocabulary = WordTable()
            vocabulary.add_all(text, memoryview(counts).cast("Q"))
            batches = renumber_ids(read_id_batches(ids), counter.file, local_spills, vocabulary)
            corpus = EncodedCorpus.from_rows(scattered, vocabulary, distinct)
            _scatter_blocks(mpi_job, count_rows(batches, corpus.counts), scattered)
        mpi_job.all_reduce_sum(corpus.counts)
        yield corpus
