"""`w2v perplexity`."""

lazy import json

import click

from w2vcli.cli.context import CommonOptions, open_command_context
from w2vcli.cli.options import Command, corpus_options, flag
lazy from w2vcli.files.outputs import Target
lazy from w2vcli.formats.arpa import read_arpa
lazy from w2vcli.lm.perplexity import Score, score_lines, score_text

_ROW_FORMAT = b"%.7g\t%.7g\t%d\t%d\t%.6f\n"


@click.command(cls=Command)
@click.argument("model")
@click.argument("text", nargs=-1, required=True)
@flag("output", "-o", default="-", metavar="FILE", help="Where to write the scores.")
@click.option("--per-line", is_flag=True, help="Write one line of scores for each line of text.")
@click.option("--json", "as_json", is_flag=True, help="Write JSON, not TSV.")
@corpus_options
def perplexity(
    model: str,
    text: tuple[str, ...],
    output: str,
    per_line: bool,
    as_json: bool,
    common: CommonOptions,
) -> None:
    """Score text with an ARPA language model.

    It writes perplexity, perplexity_without_oov, tokens, oov and log10_probability. With --per-line
    those are the columns, and there is no header. Unknown words are scored as <unk> in the first
    value and excluded from the second.

    \b
    Examples:
      w2v perplexity model.arpa.gz held-out.txt
      w2v perplexity model.arpa crawl.txt --per-line | paste - crawl.txt | sort -g
    """

    def format_score(score: Score) -> bytes:
        fields = score.to_dict()
        if as_json:
            return json.dumps(fields).encode() + b"\n"
        return _ROW_FORMAT % tuple(fields.values())

    if model == "-" and "-" in text:
        raise click.UsageError("the model and the text cannot both come from standard input")
    (arpa,), sources = common.find_model_files(model), common.find_sources(text)
    inputs, threads = [arpa, *sources], common.thread_count
    json_suffixes = ("jsonl", "ndjson", *["json"] * (not per_line))
    target = Target(output, json_suffixes if as_json else ("csv",))
    streamed = output if per_line else None
    with open_command_context(common, inputs, [target], streamed=streamed) as (outputs, progress):
        language_model = read_arpa(arpa, threads, progress)
        write = outputs[output].write if as_json else outputs[output].write_table
        if per_line:
            write(
                b"".join(format_score(Score(*line)) for line in lines.tolist())
                for lines in score_lines(language_model, sources, threads, progress)
            )
            return
        line = format_score(score := score_text(language_model, sources, threads, progress))
        progress.finish()
        items = zip(score.to_dict(), line.split(), strict=False)
        write([line] if as_json else (b"%s\t%s\n" % (key.encode(), value) for key, value in items))
