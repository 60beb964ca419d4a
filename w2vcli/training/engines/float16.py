"""Store a large model as float16 while it trains, which halves the memory traffic.

Both matrices then fit end to end in the input matrix's memory, and the output matrix's pages stay
untouched unless it is converted back."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.fast import Plan
from w2vcli.data.model import Model
from w2vcli.data.vector_set import Matrix
from w2vcli.system.threads import for_each_range

_FIRST_PASS_ROWS = 4096

Float16Bits = NDArray[np.uint16]


class Float16Storage:
    def __init__(self, model: Model, native: Plan, thread_count: int) -> None:
        self._native, self._thread_count = native, thread_count
        self._input, self._output = model.matrices
        self._input16, self._output16 = model.input_weights.view(np.uint16).reshape(
            2, *model.input_weights.shape
        )
        # The input is converted in place. Each pass is as long as all before it, so that its
        # float16 rows overlap only the float32 rows of earlier passes.
        stops = [0, min(_FIRST_PASS_ROWS, len(model.input_weights))]
        while stops[-1] < len(model.input_weights):
            stops.append(min(2 * stops[-1], len(model.input_weights)))
        self._first_pass, *self._passes = (slice(*bounds) for bounds in pairwise(stops))

    def _convert_rows(
        self, convert: Callable[[Matrix, Float16Bits], None], rows32: Matrix, rows16: Float16Bits
    ) -> None:
        def convert_range(start: int, stop: int) -> None:
            convert(rows32[start:stop], rows16[start:stop])

        for_each_range(convert_range, len(rows32), rows32.strides[0], self._thread_count)

    def convert_to_float16(self) -> None:
        """The model's matrices are invalid until `convert_to_float32`."""
        convert = self._native.convert_to_float16
        convert(self._input[self._first_pass], self._input16[self._first_pass])
        for rows in self._passes:
            self._convert_rows(convert, self._input[rows], self._input16[rows])
        self._convert_rows(convert, self._output, self._output16)

    def convert_to_float32(self, includes_output: bool) -> None:
        convert = self._native.convert_to_float32
        if includes_output:
            self._convert_rows(convert, self._output, self._output16)
        for rows in reversed(self._passes):
            self._convert_rows(convert, self._input[rows], self._input16[rows])
        convert(self._input[self._first_pass], self._input16[self._first_pass])
