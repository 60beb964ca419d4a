"""When a run saves its state, and whether it may resume from a saved one."""

import hashlib
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

from w2vcli.corpus.encoded import EncodedCorpus
from w2vcli.data.model import Model, TrainingState
from w2vcli.errors import SettingError, W2VError
from w2vcli.files.inputs import find_file, read_bytes, read_head
from w2vcli.files.outputs import Output
from w2vcli.files.stored_files import CHECKPOINT_MAGIC
from w2vcli.formats.checkpoint import (
    Checkpoint,
    RunFingerprint,
    format_checkpoint,
    is_finished_update,
    parse_checkpoint,
)
from w2vcli.progress import Progress
from w2vcli.settings import CHECKPOINT_SECONDS, TrainSettings, check_range, get_flag_name
from w2vcli.system.mpi import MpiJob
from w2vcli.system.signals import DeferredSignals
from w2vcli.training.health_checks import check_loss, check_result
from w2vcli.training.plan import RunPlan

# How long a signal waits for the engine to pause. After that, the last checkpoint is the final one.
_SIGNAL_TIMEOUT_SECONDS = 5


def _has_contents(path: str) -> bool:
    """An empty file, as mktemp makes, counts as none."""
    return os.path.exists(path) and os.path.getsize(path) > 0


def reject_updated_checkpoint(path: str) -> None:
    """A fresh run can repeat an earlier fresh run, but not updates whose text may be gone."""
    if _has_contents(path) and is_finished_update(path, read_bytes(find_file(path))):
        raise W2VError(
            f"{path}: holds a model that has accumulated updates, which a fresh run would "
            "overwrite; go on from it with --init-from, give another name, or remove the file"
        )


def _format_setting(value: object) -> object:
    return "unset" if value is None else int(value) if isinstance(value, bool) else value


class Checkpointer:
    """Saves nothing, for a run without --checkpoint."""

    is_due: Callable[[], bool] | None = None  # polled during training

    def load(self, settings: TrainSettings) -> Checkpoint | None:
        return None

    def fingerprint_inputs(
        self, corpus: EncodedCorpus, pretrained_digest: str | None, progress: Progress
    ) -> None: ...

    def record_plan(self, plan: RunPlan, block_count: int, progress: Progress) -> None: ...

    def save(self, model: Model, state: TrainingState, progress: Progress) -> None: ...

    def defer_signals(self) -> AbstractContextManager[object]:
        return nullcontext()

    def restore_on_failure(self) -> AbstractContextManager[None]:
        return nullcontext()


class FileCheckpointer(Checkpointer):
    """`output` is None on the MPI ranks that only read the file."""

    def __init__(
        self,
        path: str,
        output: Output | None,
        interval_seconds: float = CHECKPOINT_SECONDS,
        mpi_job: MpiJob | None = None,
    ) -> None:
        check_range("checkpoint-every", interval_seconds, 0)
        if output is not None:
            if not output.is_staged:
                raise SettingError(f"{output.name}: a checkpoint must be a regular file; name one")
            first_line = CHECKPOINT_MAGIC + rb"\d+\n"
            if _has_contents(path) and not re.match(first_line, read_head(find_file(path))):
                raise W2VError(
                    f"{path}: is not a checkpoint, so it is not replaced; "
                    "give --checkpoint another name"
                )
            output.create_backup(is_required=True)
        self._path, self._output, self._mpi_job = path, output, mpi_job
        self._interval_seconds, self._save_time = interval_seconds, time.monotonic()
        self._signals, self.is_due = DeferredSignals(), self._is_due
        self._resumed: Checkpoint | None = None

    def _reject_differences(self, differences: list[str]) -> None:
        if differences:
            raise W2VError(
                f"{self._path}: cannot resume a run that had {' and '.join(differences)}; "
                "remove the file to start afresh, or start from it with --init-from"
            )

    def load(self, settings: TrainSettings) -> Checkpoint | None:
        """Return the state to resume from, if there is one."""
        if _has_contents(self._path):
            self._resumed = parse_checkpoint(self._path, read_bytes(find_file(self._path)))
        if (saved := self._resumed) is not None:
            old, new = saved.settings.describe(), settings.describe()
            if settings.alpha is None and settings.cbow == saved.settings.cbow:
                new["alpha"] = saved.default_alpha
            self._reject_differences(
                [
                    f"--{get_flag_name(name)} {_format_setting(old[name])}, "
                    f"not {_format_setting(value)}"
                    for name, value in new.items()
                    if old[name] != value
                ]
            )
        if self._mpi_job:
            self._mpi_job.require_same_value(
                saved and (saved.fingerprint, saved.state), "--checkpoint"
            )
        return saved

    def fingerprint_inputs(
        self, corpus: EncodedCorpus, pretrained_digest: str | None, progress: Progress
    ) -> None:
        """Hash the tokens as training sees them, so a corpus may be moved, compressed or piped."""
        tokens, mpi_job = hashlib.sha256(), self._mpi_job
        for batch in corpus.iter_batches(progress, "fingerprinting"):
            tokens.update(batch.data)
        if mpi_job:
            tokens = hashlib.sha256(b"".join(mpi_job.gather(tokens.digest())))
        words = hashlib.sha256(
            corpus.vocabulary.get_text() + corpus.vocabulary.get_counts()
        ).hexdigest()
        rank_count = mpi_job.size if mpi_job else 1
        self._fingerprint = RunFingerprint(tokens.hexdigest(), words, pretrained_digest, rank_count)
        if (saved := self._resumed) is None:
            return
        old, new, self._fingerprint = saved.fingerprint, self._fingerprint, saved.fingerprint
        if old.ranks != rank_count:  # the corpus's digest depends on how it was sharded
            self._reject_differences([f"{old.ranks} rank(s), not {rank_count}"])
        is_different = {
            "another corpus": old.corpus != new.corpus,
            "another vocabulary": old.vocabulary != new.vocabulary,
            "another --init-from": saved.can_replay_start and old.init_from != new.init_from,
        }
        self._reject_differences(list(filter(is_different.get, is_different)))

    def record_plan(self, plan: RunPlan, block_count: int, progress: Progress) -> None:
        """The threads and the instruction set decide the bytes of a deterministic run. Any other
        run may move to another machine."""
        old, differences = self._fingerprint, []
        self._plan, self._fingerprint = (
            plan,
            replace(
                old,
                threads=plan.thread_count,
                instruction_set=plan.instruction_set,
                warmup_epoch=plan.has_warmup_epoch,
            ),
        )
        if self._resumed is None:
            return
        if old.threads != plan.thread_count:
            differences.append(f"--threads {old.threads}, not {plan.thread_count}")
        if old.instruction_set != plan.instruction_set:
            differences.append(f"W2V_SIMD={old.instruction_set}, not {plan.instruction_set}")
        if plan.settings.deterministic:
            self._reject_differences(differences)
        state = self._resumed.state
        fraction = (len(state.epochs) + state.block / block_count) / plan.epoch_count
        progress.note(f"resuming from {self._path}, {fraction:.1%} trained")

    def defer_signals(self) -> AbstractContextManager[object]:
        """Within this context, a signal requests a checkpoint before it stops the run."""
        self._save_time = time.monotonic()
        return self._signals

    def _is_due(self) -> bool:
        now, signal_time = time.monotonic(), self._signals.received_time
        if signal_time is not None and now - signal_time > _SIGNAL_TIMEOUT_SECONDS:
            self._signals.deliver_pending()
        return signal_time is not None or now - self._save_time >= self._interval_seconds

    def save(self, model: Model, state: TrainingState, progress: Progress) -> None:
        """Save the state if it passes the health checks, and then deliver any deferred signal.

        A state that fails them may yet recover, but must not replace a good checkpoint."""
        settings = self._plan.settings
        try:
            check_loss(state, settings, is_final=True)
            epochs = [*state.epochs, state.partial]
            check_result(model, epochs, settings, self._path, self._plan.thread_count)
        except W2VError as error:
            progress.note(f"not saving a checkpoint, since {str(error).partition(';')[0]}")
        else:
            if self._output is not None:
                checkpoint = Checkpoint(settings, self._fingerprint, state, model)
                self._output.replace(format_checkpoint(checkpoint))
        if self._mpi_job:  # if a rank exited now, the launcher would kill rank 0 as it writes
            self._mpi_job.barrier()
        self._save_time = time.monotonic()
        self._signals.deliver_pending()

    @contextmanager
    def restore_on_failure(self) -> Iterator[None]:
        """If a health check fails within this context, restore the file that the run found."""
        try:
            yield
        except W2VError:
            if self._output is not None:
                self._output.restore_backup()
            raise
