"""The corpus as word ids in a temporary file, so that text is read and tokenized only once."""

from array import array

from w2vcli._native.words import BlockEncoder, Chunk, read_blocks
from w2vcli.system.temp_files import ScratchFile
from w2vcli.system.threads import OrderedSections


class IdFile(ScratchFile):
    """csrc/corpus/id_blocks.h defines the format of the blocks."""

    def __init__(self) -> None:
        super().__init__("the corpus's word ids")
        self._encoder = BlockEncoder()
        self._offsets = array("Q", [0])

    def append(self, chunk: Chunk, sections: OrderedSections) -> None:
        """Thread-safe; uses two ordered sections."""
        with sections.enter_next_section():
            encoder = self._encoder.skip(chunk)
        blocks = encoder.encode(chunk)
        with sections.enter_next_section():
            self.append_blocks(blocks)

    def append_ids(self, ids: memoryview) -> None:
        self.append_blocks(self._encoder.encode_ids(ids))

    def pad_to(self, block_count: int) -> None:
        self.append_blocks([bytes(2)] * (block_count - self.block_count))  # blocks with no tokens

    def finish(self) -> None:
        self.append_blocks(self._encoder.finish())

    def append_blocks(self, blocks: list[bytes]) -> None:
        for block in blocks:
            self._offsets.append(self._offsets[-1] + len(block))
        self.append_bytes(b"".join(blocks))

    def read_ids(self, start: int, stop: int) -> memoryview:
        """Return the ids in blocks [start, stop)."""
        with self.wrap_errors():
            return read_blocks(self.fileno(), self.block_offsets[start : stop + 1])

    @property
    def block_count(self) -> int:
        return len(self._offsets) - 1

    @property
    def block_offsets(self) -> memoryview:
        return memoryview(self._offsets)
