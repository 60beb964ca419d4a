"""`w2v train`."""

from contextlib import nullcontext
from dataclasses import fields
from typing import Any, get_args

import click
from click.core import ParameterSource

from w2vcli.cli.context import CommonOptions, open_command_context
from w2vcli.cli.options import (
    HELP_OPTIONS,
    Command,
    corpus_options,
    debug_option,
    flag,
    memory_option,
    read_vocab_option,
    vocabulary_options,
)
from w2vcli.settings import CHECKPOINT_SECONDS, EngineName, TrainSettings
lazy from w2vcli.cli.mpi_exit import open_mpi_job
lazy from w2vcli.training.job import Job

ZERO_OR_ONE: dict[str, Any] = {"type": click.Choice([0, 1]), "metavar": "0|1"}


@click.command(cls=Command, context_settings=HELP_OPTIONS, no_args_is_help=True)
@click.argument("corpus", nargs=-1)
@flag("train", "extra_corpus", multiple=True, metavar="FILE", help="The same as CORPUS.")
@flag("output", "-o", metavar="FILE", help="Where to write the vectors.")
@flag("binary", **ZERO_OR_ONE, help="Binary or text.  [default: by the name, as in convert]")
@flag(
    "classes", type=click.IntRange(0), default=0, metavar="K", help="Write K classes, not vectors."
)
@flag(
    "engine",
    type=click.Choice(get_args(EngineName)),
    default=TrainSettings.engine,
    help="With -threads 1, exact matches word2vec.c byte for byte.",
)
@flag("cbow", **ZERO_OR_ONE, default=int(TrainSettings.cbow), help="1 for CBOW, 0 for skip-gram.")
@flag("size", default=TrainSettings.size, metavar="N", help="The dimension of the vectors.")
@flag("window", default=TrainSettings.window, metavar="N", help="The maximum context distance.")
@flag("fixed-window", is_flag=True, help="Always use the full window; do not sample its size.")
@flag("negative", default=TrainSettings.negative, metavar="N", help="Negative samples; 0 for none.")
@flag("hs", **ZERO_OR_ONE, default=int(TrainSettings.hs), help="1 for hierarchical softmax.")
@flag(
    "iter", "--epochs", "epochs", default=TrainSettings.epochs, metavar="N", help="Training epochs."
)
@flag(
    "alpha",
    type=float,
    metavar="RATE",
    help="The initial learning rate.  [default: 0.05 for CBOW, 0.025 for skip-gram]",
)
@flag("subwords", is_flag=True, help="Learn from character n-grams too, as fastText does.")
@flag("minn", default=TrainSettings.minn, metavar="N", help="The shortest n-gram, in characters.")
@flag("maxn", default=TrainSettings.maxn, metavar="N", help="The longest n-gram.")
@flag("bucket", default=TrainSettings.bucket, metavar="N", help="The rows that n-grams hash to.")
@flag("seed", default=TrainSettings.seed, metavar="N", help="The random seed.")
@flag("deterministic", is_flag=True, help="Make the output reproducible for a thread count.")
@flag(
    "init-from",
    metavar="FILE",
    help="Warm-start from these vectors, or from this checkpoint with its settings.",
)
@flag(
    "init-weight",
    default=TrainSettings.init_weight,
    metavar="X",
    help="The weight of the pretrained model's corpus; 0 removes the constraint on its words.",
)
@flag("freeze", is_flag=True, help="Freeze the pretrained vectors; train only new words.")
@flag("checkpoint", metavar="FILE", help="Save the run after each epoch, and on SIGTERM.")
@flag(
    "checkpoint-every",
    default=float(CHECKPOINT_SECONDS),
    metavar="SECONDS",
    help="Also save it at this interval.",
)
@flag("resume", is_flag=True, help="Resume from --checkpoint, if that file exists.")
@vocabulary_options
@read_vocab_option
@flag("save-vocab", metavar="FILE", help="Write the vocabulary; without -o, stop there.")
@flag("save-context", metavar="FILE", help="Write the output vectors of negative sampling.")
@flag("save-model", metavar="FILE", help="Write a fastText model, which keeps the n-grams.")
@flag("add-context", is_flag=True, help="Add each word's output vector to its vector.")
@flag("report", metavar="FILE", help="Write the settings, counts, speed and loss as JSON.")
@memory_option
@flag("mpi", is_flag=True, help="Train as one rank of a job that mpiexec or srun started.")
@debug_option
@corpus_options
def train(
    corpus: tuple[str, ...],
    extra_corpus: tuple[str, ...],
    mpi: bool,
    debug: int | None,
    common: CommonOptions,
    **options: Any,
) -> None:
    """Train word vectors.

    CORPUS is files, directories or - for standard input, plain or compressed. Words are separated
    by whitespace, and no window crosses a line end.

    \b
    Examples:
      w2v train corpus.txt -o vectors.bin
      w2v train -train corpus.txt -output vectors.txt -cbow 0 -size 300
    """
    if not corpus + extra_corpus:
        raise click.UsageError("no corpus: name a file, a directory or -")
    needs_training = ("save_context", "report", "checkpoint", "init_from")
    if options["output"] is options["save_model"] is None and (
        options["save_vocab"] is None or mpi or any(map(options.get, needs_training))
    ):
        raise click.UsageError("no output: give -o FILE for the vectors")
    context, overrides = click.get_current_context(), {}
    for field in fields(TrainSettings):
        value = options.pop(field.name)
        if context.get_parameter_source(field.name) is not ParameterSource.DEFAULT:
            overrides[field.name] = bool(value) if isinstance(field.default, bool) else value

    with open_mpi_job() if mpi else nullcontext() as mpi_job:
        job = Job(corpus=common.find_sources(extra_corpus + corpus), overrides=overrides, **options)
        threads, paths = common.thread_count, job.targets
        if mpi_job and common.threads is None:
            threads = mpi_job.divide_cpus(threads)
        if mpi_job and mpi_job.rank:  # only rank 0 writes outputs and prints
            common, debug, paths = common._replace(quiet=True, verbose=False), 0, []
        command_context = open_command_context(
            common, job.inputs, paths, debug=debug, private_inputs=job.private_inputs
        )
        with command_context as (outputs, progress):
            if job.output is job.save_model is None:
                job.count_only_vocabulary(outputs, threads, progress)
            else:
                job.run(outputs, threads, progress, mpi_job)
