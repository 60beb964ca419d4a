"""One training job from its inputs to its files. The command and `w2vcli.train` both run this."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from w2vcli._native.words import WordTable
from w2vcli.corpus.counting import count_vocabulary, read_vocabulary
from w2vcli.data.model import Model
from w2vcli.data.vector_set import VectorSet
from w2vcli.files.inputs import Source
from w2vcli.files.outputs import Output, Target
from w2vcli.files.stored_files import find_stored_file
from w2vcli.formats.report import format_report
from w2vcli.formats.vector_file import VectorFile
from w2vcli.formats.vector_writer import infer_layout
from w2vcli.formats.vocabulary import format_vocabulary
from w2vcli.progress import Progress
from w2vcli.settings import CHECKPOINT_SECONDS, MAX_COUNT, TrainSettings, check_range, get_flag_name
from w2vcli.system.instruction_sets import choose_instruction_set
from w2vcli.system.mpi import MpiJob
from w2vcli.training.checkpointing import Checkpointer, FileCheckpointer, reject_updated_checkpoint
from w2vcli.training.combinations import validate_combination
from w2vcli.training.kmeans import find_classes
from w2vcli.training.plan import Resources
from w2vcli.training.pretrained import read_pretrained
from w2vcli.training.run import TrainingResult, run_training
from w2vcli.training.starts import ResumedStart, Start
from w2vcli.training.warm_start import WarmStart


@dataclass(frozen=True, kw_only=True)
class Job:
    """The fields are the flags of `w2v train`. Open `targets` against `inputs`, then run."""

    corpus: Sequence[Source]
    overrides: Mapping[str, Any]  # the TrainSettings that the user set
    read_vocab: str | None = None
    init_from: str | None = None
    output: str | None = None
    binary: int | None = None
    classes: int = 0
    save_vocab: str | None = None
    save_context: str | None = None
    save_model: str | None = None
    add_context: bool = False
    report: str | None = None
    checkpoint: str | None = None
    checkpoint_every: float = CHECKPOINT_SECONDS
    resume: bool = False
    memory: int | None = None
    needs_output_weights: bool = False  # for the caller, even if no file needs them

    def __post_init__(self) -> None:
        check_range("classes", self.classes, 0, MAX_COUNT, integer=True)
        if self.memory is not None:
            check_range("memory", self.memory, 0)
        if self.init_from is None:  # otherwise the settings are known once that file is read
            self._validate_combination(TrainSettings(**self.overrides))

    @cached_property
    def _files(self) -> dict[str, Source]:
        """After --encoding, only UTF-8 can match the corpus, so anything else is an error."""
        paths, encoding = (self.read_vocab, self.init_from), self.corpus[0].encoding and "utf-8"
        return {path: find_stored_file(path, encoding) for path in paths if path is not None}

    @property
    def private_inputs(self) -> list[Source]:
        """Return the checkpoints from which the results derive."""
        path = self.checkpoint
        resumed = [find_stored_file(path)] if self.resume and path and os.path.isfile(path) else []
        return [source for source in (*self._files.values(), *resumed) if source.is_private]

    @property
    def inputs(self) -> list[Source]:
        return [*self.corpus, *self._files.values()]

    @cached_property
    def _vector_files(self) -> dict[str, VectorFile]:
        files = {}
        for path in (None if self.classes else self.output, self.save_context):
            if path is not None:
                named = infer_layout(path)
                layout = named if self.binary is None else "binary" if self.binary else "text"
                layout = "word2vec" if layout == "text" else layout
                files[path] = VectorFile(path, layout, allow_spaces=True)
        if self.save_model is not None:
            files[self.save_model] = VectorFile(self.save_model, "fasttext")
        return files

    @property
    def targets(self) -> list[Target]:
        paths = (None if self.classes else self.output, self.save_context, self.save_model)
        files = [self._vector_files[path] for path in paths if path is not None]
        tables = (self.output if self.classes else None, self.save_vocab)
        others = [*map(Target.for_table, tables), Target(self.report, ("json", "jsonl"))]
        return [*(t for file in files for t in file.targets), *others, Target(self.checkpoint)]

    def _validate_combination(
        self, settings: TrainSettings, threads: int = 1, has_mpi: bool = False
    ) -> None:
        defaults = vars(Job) | asdict(TrainSettings())
        is_used = {
            f"--{get_flag_name(name)}": value != defaults.get(name, value)
            for name, value in (vars(self) | dict(self.overrides)).items()
        }
        is_used |= {
            "--mpi": has_mpi,
            "--subwords": settings.subwords,
            "--deterministic with more than one thread": settings.deterministic and threads > 1,
            "negative sampling": settings.negative > 0,
            "the fast engine": settings.engine == "fast",
        }
        validate_combination({feature for feature, value in is_used.items() if value})

    def _read_fixed_vocabulary(self, settings: TrainSettings) -> WordTable | None:
        if self.read_vocab is None:
            return None
        return read_vocabulary([self._files[self.read_vocab]], settings, self.memory)

    def _write_vocabulary(self, vocabulary: WordTable, outputs: Mapping[str, Output]) -> None:
        if self.save_vocab is not None:
            outputs[self.save_vocab].write_table(format_vocabulary(vocabulary), separator=b" ")

    def count_only_vocabulary(
        self, outputs: Mapping[str, Output], threads: int, progress: Progress
    ) -> None:
        """Write the vocabulary and stop, as word2vec.c does when it has no -output."""
        settings = TrainSettings(**self.overrides)
        vocabulary = self._read_fixed_vocabulary(settings)
        if vocabulary is None:
            vocabulary = count_vocabulary(self.corpus, settings, threads, progress, self.memory)
        self._write_vocabulary(vocabulary, outputs)

    def _make_start(self, resources: Resources, progress: Progress) -> Start:
        if self.init_from is None:
            pretrained, settings = None, TrainSettings(**self.overrides)
        else:
            source = self._files[self.init_from]
            pretrained = read_pretrained(source, resources.thread_count, progress)
            settings = pretrained.resolve_settings(self.overrides)
        self._validate_combination(settings, resources.thread_count, resources.mpi_job is not None)
        for file in self._vector_files.values():
            file.validate_words(pretrained.vectors.words if pretrained else [], settings.size)
            file.check_overwrite({"output weights", *["n-grams"] * settings.subwords})
        vocabulary, is_checkpointed = self._read_fixed_vocabulary(settings), bool(self.checkpoint)
        if pretrained:
            return WarmStart(pretrained, settings, vocabulary, is_checkpointed, progress)
        return Start(settings, vocabulary, is_checkpointed)

    def run(
        self,
        outputs: Mapping[str, Output],
        threads: int,
        progress: Progress,
        mpi_job: MpiJob | None = None,
    ) -> tuple[VectorSet, TrainingResult]:
        """In an MPI job only rank 0 writes, and the others have no `outputs`."""
        uses = (self.needs_output_weights, self.save_context, self.add_context, self.save_model)
        resources = Resources(threads, choose_instruction_set(), self.memory, mpi_job, any(uses))
        checkpointer = Checkpointer()
        if (path := self.checkpoint) is not None:
            checkpointer = FileCheckpointer(path, outputs.get(path), self.checkpoint_every, mpi_job)
            if outputs and self.init_from is None and not self.resume:
                reject_updated_checkpoint(path)
        start = self._make_start(resources, progress)
        if self.resume and (saved := checkpointer.load(start.settings)):
            start = ResumedStart(saved, start)
        result = run_training(self.corpus, start, resources, checkpointer, progress)
        if self.add_context:
            result.model.add_context()
        vectors = result.model.make_vector_set(start.settings, threads)
        if outputs:
            self._write_outputs(vectors, result.model, outputs, threads, progress)
            if self.report is not None:
                outputs[self.report].write([format_report(result.describe())])
        return vectors, result

    def _write_outputs(
        self,
        vectors: VectorSet,
        model: Model,
        outputs: Mapping[str, Output],
        threads: int,
        progress: Progress,
    ) -> None:
        if self.output is not None and self.classes:
            classes = find_classes(model, self.classes, threads, progress)
            lines = (b"%s %d\n" % pair for pair in zip(model.words, classes, strict=True))
            outputs[self.output].write_table(lines, separator=b" ")
        elif self.output is not None:
            self._vector_files[self.output].save(vectors, outputs, threads, progress)
        if self.save_context is not None and vectors.predictor is not None:
            context = VectorSet(vectors.words, vectors.predictor.output_weights)
            self._vector_files[self.save_context].save(context, outputs, threads, progress)
        if self.save_model is not None:
            self._vector_files[self.save_model].save(vectors, outputs, threads)
        self._write_vocabulary(model.vocabulary, outputs)
