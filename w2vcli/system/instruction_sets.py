"""Select the SIMD instruction set for the kernels."""

import os

from w2vcli._native import fast
from w2vcli.errors import SettingError


def choose_instruction_set() -> str:
    available = fast.list_instruction_sets()
    chosen = os.environ.get("W2V_SIMD") or available[0]
    if chosen not in available:
        raise SettingError(
            f"W2V_SIMD={chosen} cannot run on this machine; choose from {', '.join(available)}"
        )
    return chosen
