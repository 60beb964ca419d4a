"""The timed cases of each suite. runner.Case explains the syntax of their commands."""

import shlex
from argparse import Namespace
from collections.abc import Iterator
from itertools import batched, product

from recipes import QUERY_COUNT, SAMPLE_STEP, SIZES, get_large_row_count
from runner import PEERS, Case

MODELS = {"skip-gram": "-cbow 0", "cbow": "-cbow 1"}
_HS = "-hs 1 -negative 0"
_FASTTEXT_DEFAULTS = "-alpha 0.05 -sample 1e-4 --ns-exponent 0.5"
_SESSIONS = "w2v sessions -o out --key user --item item --time at"
# word2vec.c's flag: (its default, koan's name, fastText's name)
_FLAGS = {
    "-size": ("100", "--dim", "-dim"),
    "-window": ("5", "--context-size", "-ws"),
    "-negative": ("5", "--negatives", "-neg"),
    "-iter": ("5", "--epochs", "-epoch"),
    "-min-count": ("5", "--min-count", "-minCount"),
    "-sample": ("1e-3", "--downsample-threshold", "-t"),
    "-threads": ("1", "--threads", "-thread"),
}


def build_train_command(program: str, corpus: str, flags: str) -> str:
    """Translate word2vec.c's `flags`. The output is out.bin, but koan writes only out.glove."""
    files = f"-train {corpus} -output out.bin -binary 1"
    if program == "w2v":
        return f"w2v train --seed $SEED {flags} {files}"
    # Of a repeated flag, word2vec.c would use the first value, and w2v uses the last.
    values = {"-threads": "$THREADS"} | dict(batched(flags.split(), 2, strict=True))
    if program not in ("koan", "fasttext"):
        prefix = "gensim train" if program == "gensim" else program
        return f"{prefix} {' '.join(map(' '.join, values.items()))} {files}"
    is_cbow = values.pop("-cbow", "1") == "1"
    if program == "koan":
        command = f"koan --files {corpus} --embedding-path out.glove"
        command += " --cbow true --learning-rate 0.075" if is_cbow else ""  # as in its README
        for flag, (default, name, _) in _FLAGS.items():
            command += f" {name} {values.get(flag, default)}"
        return command
    command = f"fasttext {'cbow' if is_cbow else 'skipgram'} -input {corpus} -output out -verbose 0"
    command += " -loss hs" if values.pop("-hs", "0") == "1" else ""
    names = {flag: name for flag, (_, _, name) in _FLAGS.items()} | {"-alpha": "-lr"}
    return command + "".join(f" {names.get(flag, flag)} {value}" for flag, value in values.items())


def build_subword_command(corpus: str, flags: str) -> str:
    """Write the same two files as fastText."""
    return f"w2v train {corpus} --subwords -o out.vec --save-model out.bin --seed $SEED {flags}"


def make_training_case(options: Namespace, name: str, flags: str, *peers: str) -> Case:
    flags = f"{flags} {options.flags}"
    commands = {peer: build_train_command(peer, "@corpus.txt", flags) for peer in ("w2v", *peers)}
    score = f"gensim score_vectors out.* {shlex.quote(options.rare_words or '')}"
    return Case(name, commands.pop("w2v"), commands, score)


def iter_training_cases(options: Namespace) -> Iterator[Case]:
    clones = ["word2vec.c", *(name for name in options.peer if name not in PEERS)]
    for model, flags in MODELS.items():
        peers, fastest_peer = ["gensim", *clones], "koan" if model == "cbow" else "pSGNScc"
        yield make_training_case(options, model, flags, *peers, fastest_peer)
        yield make_training_case(options, f"{model}-hs", f"{flags} {_HS}", *peers)
        yield make_training_case(options, f"{model} --add-context", f"{flags} --add-context")
        flags += " -threads 1 -iter 1"
        case = make_training_case(options, f"{model}, exact engine", flags, *clones)
        yield case._replace(command=f"{case.command} --engine exact", run_count=1)
    vocab = {name: f"{name} -train @corpus.txt -save-vocab out" for name in clones}
    yield Case("vocab", "w2v vocab @corpus.txt -o out", vocab)
    recipes = {"item2vec": "-cbow 0 -size 64 -negative 15 -iter 60", "default flags": ""}
    for name, split in product(recipes, ("last-items", "unseen-users") if options.log else ()):
        command = f"w2v train @{split}.train -o out.bin --checkpoint out.ck --seed $SEED -threads 1"
        score = f"job score_held_out out.ck @{split}.test"
        yield Case(f"{name}, {split}", f"{command} {recipes[name]}", score=score)


def iter_thread_cases(options: Namespace) -> Iterator[Case]:
    for model, flags in MODELS.items():
        case = make_training_case(options, model, flags)
        variants = ("--deterministic", "-threads 32")
        yield case._replace(peers={f"w2v, {flag}": f"{case.command} {flag}" for flag in variants})
    for stem, flags in (("corpus", ""), ("ten-copies", "--min-count 50"), ("scale", "")):
        yield Case(f"one epoch, {stem}", f"w2v train @{stem}.txt -o out.bin -iter 1 {flags}")
    vocab = "w2v vocab @scale.txt -o out"
    peers = {"w2v, --memory 200M": f"{vocab} --memory 200M"}
    yield Case("vocab, many distinct words", vocab, peers, compares_output=True)


def iter_subword_cases(options: Namespace) -> Iterator[Case]:
    for model, flags in MODELS.items():
        yield (case := make_training_case(options, f"{model}, no subwords", flags))
        score = case.score.replace("score_vectors out.*", "score_model out.bin")
        flags = f"{flags} {'-bucket 10000' if options.small else ''} {options.flags}"
        yield Case(f"{model} --subwords", build_subword_command("@corpus.txt", flags), score=score)
        command = build_subword_command("@corpus.txt", f"{_FASTTEXT_DEFAULTS} {flags}")
        peers = {"fasttext": build_train_command("fasttext", "@corpus.txt", flags)}
        yield Case(f"{model} --subwords, fastText's defaults", command, peers, score)


def iter_retraining_cases(options: Namespace) -> Iterator[Case]:
    for model, flags in MODELS.items():
        train = f"w2v train {flags} --seed $SEED -o out.bin --checkpoint out.ck"
        update = f"mv out.ck old.ck && mv out.bin old.bin && {train} --init-from"
        full, half = f"{train} @corpus.shuffled", f"{train} @corpus.first-half"
        normalize = "w2v convert out.bin --normalize -o unit.bin"
        jobs = {"all the text": full}
        for start in ("old.ck", "old.bin", "unit.bin"):
            steps = [full, normalize, f"{update} {start} @corpus.fortieth"]
            jobs[f"all, then a fortieth from {start}"] = " && ".join(steps)
        jobs["half of the text"] = half
        for part_count, start in ((7, "old.ck"), (30, "old.ck"), (7, "old.bin")):
            jobs[f"half, then {part_count} parts from {start}"] = (
                f"{half} && for part in $(seq {part_count}); do "
                f'awk "NR % {part_count} == $part % {part_count}" @corpus.second-half >part && '
                f"{update} {start} part || exit; done"
            )
        for name, command in jobs.items():
            yield Case(f"{model}, {name}", command, score="gensim score_vectors out.bin")
        command = f"{full} && mv out.bin old.bin && {full} --seed $((SEED + 1))"
        score = "w2v align out.bin old.bin --json"
        yield Case(f"{model}, two seeds aligned", command, score=score, run_count=1)


def iter_search_cases(options: Namespace) -> Iterator[Case]:
    environment = "OMP_NUM_THREADS=$THREADS OPENBLAS_NUM_THREADS=$THREADS"
    faiss, gensim = f"{environment} job search_with_faiss", f"{environment} gensim find_similar"
    yield Case("--all, corpus", "w2v similar @corpus.bin --all", {"faiss": f"{faiss} @corpus.bin"})
    peers = {"faiss": f"{faiss} @large.bin @large.queries"}
    yield Case(f"{QUERY_COUNT:,} piped queries", "w2v similar @large.bin <@large.queries", peers)
    head, arguments = "head -n 500 @large.queries |", "@large.bin /dev/stdin"
    command = f"{head} {environment} job find_similar {arguments}"
    yield Case("500 calls of Vectors.similar", command, {"gensim": f"{head} {gensim} {arguments}"})
    yield Case("one query, .npy", "w2v similar @large.npy e", {"gensim": f"{gensim} @large.bin"})
    peers = {"w2v, similar --all --predict": "w2v similar @histories.ck --all --predict"}
    yield Case("recommend", "w2v recommend @histories.ck @histories.txt", peers)
    command, peers = "w2v similar @large.bin --all", {"faiss": f"{faiss} @large.bin SAMPLE"}
    sample = ("@large.queries", get_large_row_count(options) / QUERY_COUNT)
    yield Case("--all, large", command, peers, run_count=1, sample=sample)


def iter_embed_cases(options: Namespace) -> Iterator[Case]:
    for stem, model in (("corpus", "@corpus.bin"), ("large", "@large.npy")):
        text, sample = f"@{stem}.txt", (f"@{stem}.sample", SAMPLE_STEP)
        peers = {"gensim": f"gensim embed_lines @{stem}.bin SAMPLE"}
        yield Case(f"{stem} to .npy", f"w2v embed {model} {text} -o out.npy", peers, sample=sample)
        peers = {"fasttext": f"fasttext print-sentence-vectors @{stem}.ft <SAMPLE"}
        yield Case(f"{stem}.ft to TSV", f"w2v embed @{stem}.ft {text}", peers, sample=sample)


def iter_table_cases(options: Namespace) -> Iterator[Case]:
    """`posts` are records that are mostly other fields, and `texts` have only an id and a text."""
    for size in ["1MB"] if options.small else ["100MB", "1GB"]:
        for shape, suffix in product(("posts", "texts"), ("jsonl", "csv", "parquet")):
            name = f"{size}.{shape}.{suffix}"
            peer, read = ("jq", "-r .text") if suffix == "jsonl" else ("pandas", "print_column")
            command = f"w2v vocab @{name} --field text >out"
            peers = {peer: f"{peer} {read} @{name} | w2v vocab - >out"}
            yield Case(f"vocab --field, {name}", command, peers, run_count=1, compares_output=True)
        name = f"sessions, {SIZES[size] // 50:,} events"
        command = f"{_SESSIONS} @{size}.sessions.csv --memory 500M"
        peers = {"pandas": f"pandas print_sessions @{size}.sessions.csv >out"}
        yield Case(name, command, peers, run_count=1, compares_output=True)
    yield Case("token lists", "job time_token_lists @corpus.txt >out", score="cat out")


def _iter_text_cases(has_variants: bool) -> Iterator[Case]:
    lmplz = "lmplz -o 3 -S 4G --discount_fallback <IN >out"
    jobs = {
        "vocab": ("-o out", {"word2vec.c": "word2vec.c -train IN -save-vocab out -debug 0"}),
        "tokenize": ("-o out", {"gensim": "gensim tokenize_lines IN"}),
        "subsample": ("-o out", {}),
        "pairs": ("--window 2", {}),
        "phrases": ("-o out", {"word2phrase.c": "word2phrase.c -train IN -output out -debug 0"}),
        "smooth": ("-n 3 --method kneser-ney --arpa out -q", {"lmplz": lmplz}),
    }
    forms = ["txt", "one-line.txt", "russian.txt", "txt.gz", "pipe"] if has_variants else ["txt"]
    for job, form in product(jobs, forms):
        flags, peers = jobs[job]
        command, path, prefix = f"w2v {job} @.{form} {flags}", f"@.{form}", ""
        if form == "pipe":
            command = f"cat @.txt | w2v {job} - {flags}"
        if reader := {"pipe": "cat @.txt", "txt.gz": "gzip -dc @.txt.gz"}.get(form):
            path, prefix = "/dev/stdin", f"{reader} |"
            if job == "phrases":  # word2phrase.c reads its input twice
                path, prefix = "copy", f"{reader} >copy;"
        peers = {name: f"{prefix} {peer.replace('IN', path)}" for name, peer in peers.items()}
        yield Case(f"{job}, {form}", command, peers)


def _iter_vector_cases() -> Iterator[Case]:
    similar, convert = "find_similar @.bin @.top", "convert_vectors"
    embed = "embed_lines @.bin @.day.txt"
    jobs = {  # (w2v's command, gensim's job)
        "similar, one word": ("w2v similar @.bin e", "find_similar @.bin"),
        "similar, bin.gz": ("w2v similar @.bin.gz e", "find_similar @.bin.gz"),
        "similar, pipe": ("w2v similar @.bin <@.top", similar),
        "similar, Python": (f"job {similar}", similar),
        "similar_to_each, Python": ("job find_similar_to_each @.bin @.top", similar),
        "analogy": ("w2v analogy @.bin e tz azy", "solve_analogy @.bin"),
        "eval": ("w2v eval @.bin --analogies @.questions", "evaluate @.bin @.questions"),
        "eval --held-out": ("w2v eval @.bin --held-out @.top.txt", similar),
        "convert to text": ("w2v convert @.bin -o out", f"{convert} @.bin out"),
        "convert to binary": ("w2v convert @.vec -o o.bin", f"{convert} @.vec o.bin"),
        "save, Python": (f"job {convert} @.bin out.bin", f"{convert} @.bin out.bin"),
        "embed": ("w2v embed @.bin @.day.txt -o out.npy", embed),
        "embed, pipe": ("w2v embed @.bin - <@.day.txt >out", embed),
        "embed, Python": (f"job {embed}", embed),
        "align": ("w2v align @.bin @.bin -o out.bin", "align_vectors @.bin out.bin"),
        "align --drift": ("w2v align @.bin @.bin --drift out", ""),
        "plot": ("w2v plot @.bin e tz -o out.svg", ""),
    }
    for name, (command, job) in jobs.items():
        yield Case(name, command, {"gensim": f"gensim {job}"} if job else {})


def _list_other_cases() -> list[Case]:
    vocab, tokenize = "w2v vocab -o out", "w2v tokenize -o out"
    jq, flags = f"jq -r .text | {vocab} -", "-iter 1 -cbow 0"
    pandas = {"pandas": "pandas print_sessions @.events.csv >out"}
    update = {"gensim": "gensim update_model @.gensim @.day.txt"}
    query = {"query": "query -v summary @.arpa <@.held-out.txt"}
    fasttext = {"fasttext": build_train_command("fasttext", "@.txt", flags)}
    subwords = build_subword_command("@.txt", f"{_FASTTEXT_DEFAULTS} {flags}")
    gzip_jq = {"jq": f"gzip -dc @.jsonl.gz | {jq}"}
    return [
        Case("perplexity", "w2v perplexity @.arpa @.held-out.txt", query),
        Case("--field", f"{vocab} @.jsonl --field text", {"jq": f"<@.jsonl {jq}"}),
        Case("--field, jsonl.gz in a pipe", f"cat @.jsonl.gz | {vocab} - --field text", gzip_jq),
        Case("sessions", f"{_SESSIONS} @.events.csv", pandas),
        Case("sessions, pipe", f"cat @.events.csv | {_SESSIONS} -", pandas),
        Case("tokenize --web", f"{tokenize} @.html --web", {"gensim": "gensim strip_html @.html"}),
        Case("tokenize --segment", f"{tokenize} @.chinese.txt --segment"),
        Case("--init-from", "w2v train @.day.txt --init-from @.checkpoint -o o.bin", update),
        Case("--init-from, Python", "job update_model @.checkpoint @.day.txt", update),
        Case("--subwords", subwords, fasttext),
    ]


def _iter_epoch_cases(has_variants: bool) -> Iterator[Case]:
    variants = [("txt", "", f"-size {size}") for size in (32, 128, 300, 1000)]  # (form, env, flags)
    variants += [("txt", "", flags) for flags in ("", "-window 2", "-window 20", _HS)]
    variants += [("txt", f"W2V_SIMD={simd}", "") for simd in ("avx2", "portable")]
    variants += [("50-words.txt", "", "-sample 0.99"), ("2M-words.txt", "", "-min-count 1")]
    variants += [("one-line.txt", "", ""), ("russian.txt", "", "")]
    variants = variants if has_variants else [("txt", "", "")]
    for model, (form, environment, variant) in product(MODELS, variants):
        programs = ["gensim", "koan"] if model == "cbow" else ["pSGNScc"]
        if variant == _HS or (model, variant) == ("skip-gram", "-window 20"):  # pSGNScc crashes
            programs = ["gensim"]
        flags = f"-iter 1 {MODELS[model]} {variant}"
        peers = {name: build_train_command(name, f"@.{form}", flags) for name in programs}
        command = f"{environment} {build_train_command('w2v', f'@.{form}', flags)}"
        yield Case(", ".join(filter(None, [model, form, environment, variant])), command, peers)
    if has_variants:
        koan = {"koan": build_train_command("koan", "@.txt", "-iter 1")}
        yield Case("cbow, Python", "job train_epoch @.txt", koan)
        yield Case("cbow, piped gzip", "cat @.txt.gz | w2v train - -o out.bin -iter 1", koan)


def iter_wide_cases(options: Namespace) -> Iterator[Case]:
    """Every command at each size. Other forms and settings run at only one size."""
    for size in ["1MB"] if options.small else SIZES:
        has_variants = options.small or size == "100MB"
        cases = [*_iter_text_cases(has_variants), *_iter_vector_cases()]
        cases += [*_iter_epoch_cases(has_variants), *(_list_other_cases() if size != "1GB" else [])]
        for case in cases:
            command = case.command.replace("@.", f"@{size}.")
            peers = {name: peer.replace("@.", f"@{size}.") for name, peer in case.peers.items()}
            yield Case(f"{case.name}, {size}", command, peers, run_count=1, has_timeout=True)


CASES = {
    "training": iter_training_cases,
    "threads": iter_thread_cases,
    "subwords": iter_subword_cases,
    "retraining": iter_retraining_cases,
    "search": iter_search_cases,
    "embed": iter_embed_cases,
    "tables": iter_table_cases,
    "wide": iter_wide_cases,
}
