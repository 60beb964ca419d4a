"""Group words into classes with word2vec.c's k-means."""

from w2vcli._native.fast import KMeans
from w2vcli.data.model import Model
from w2vcli.progress import SILENT, Progress
from w2vcli.system.instruction_sets import choose_instruction_set
from w2vcli.system.threads import for_each_range

_ROUNDS = 10


def find_classes(
    model: Model, class_count: int, thread_count: int, progress: Progress = SILENT
) -> list[int]:
    """Return the class of each row."""
    row_count = len(model.input_weights)
    class_count = min(class_count, row_count)  # any more would start empty, and stay so
    means = KMeans(model.input_weights, model.size, class_count, choose_instruction_set())
    progress.start("clustering", _ROUNDS, "rounds")
    for finished in range(1, _ROUNDS + 1):
        means.update_centroids()
        # A row's work grows with the classes, so ranges shrink to keep signal latency low.
        for_each_range(
            means.assign_rows, row_count, model.size * (1 + class_count // 256), thread_count
        )
        progress.advance_to(finished)
    return means.get_classes()
