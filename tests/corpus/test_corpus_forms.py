"""Every encoding, compression and source of a corpus gives the result of the plain UTF-8 file."""

import gzip
import os
import subprocess
from pathlib import Path

import pytest
from compressors import COMPRESSORS
from support import W2V_COMMAND, generate_zipf_lines, get_error_message, run_cli, train_model

from w2vcli.corpus.counting import count_vocabulary
from w2vcli.errors import W2VWarning
from w2vcli.files.inputs import find_sources
from w2vcli.settings import TrainSettings, VocabularySettings
from w2vcli.text.tokenizing import tokenize_text

TEXT = generate_zipf_lines(20_000) + "the last line\n"
CLEAN = TEXT.encode()


FORMS = {
    "crlf": CLEAN.replace(b"\n", b"\r\n"),
    "cr": CLEAN.replace(b"\n", b"\r"),
    "no final line end": CLEAN[:-1],
    "other whitespace": CLEAN.replace(b" ", b" \t\v\f").replace(b"\n", b" \n\t")[:-1],
    "literal line ends": CLEAN[:-1].replace(b"\n", b" </s> "),
    "utf-8 with a BOM": TEXT.encode("utf-8-sig"),
    "utf-16le with a BOM": ("\ufeff" + TEXT.replace("\n", "\r\n")).encode("utf-16le"),
    "utf-16be with a BOM": ("\ufeff" + TEXT).encode("utf-16be"),
    "compressed utf-16": gzip.compress(TEXT.encode("utf-16")),
}


def train_on_paths(*paths, encoding=None):
    settings = TrainSettings(size=8, epochs=1, min_count=1)
    model = train_model(find_sources(paths, encoding), settings, threads=1).model
    return (
        model.vocabulary.get_text(),
        model.vocabulary.get_counts().tolist(),
        model.vectors.tobytes(),
    )


def write_file(name, data):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(data)
    return name


@pytest.fixture
def expected_result():
    return train_on_paths(write_file("clean.txt", CLEAN))


@pytest.mark.parametrize("form", FORMS)
def test_line_ends_and_boms_do_not_change_the_result(expected_result, form):
    assert train_on_paths(write_file("form.txt", FORMS[form])) == expected_result


@pytest.mark.parametrize("kind", COMPRESSORS)
def test_compressed_files_by_suffix_by_content_and_concatenated(expected_result, kind):
    compress = COMPRESSORS[kind]
    assert train_on_paths(write_file(f"corpus.{kind}", compress(CLEAN))) == expected_result
    assert train_on_paths(write_file("unnamed", compress(CLEAN))) == expected_result
    assert (
        train_on_paths(write_file(f"joined.{kind}", compress(CLEAN[:999]) + compress(CLEAN[999:])))
        == expected_result
    )


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16le", "utf-16", "utf-32", "utf-8"])
def test_named_encodings(expected_result, encoding):
    assert (
        train_on_paths(write_file("other.txt", TEXT.encode(encoding)), encoding=encoding)
        == expected_result
    )


def test_files_and_directories_are_read_in_sorted_order(expected_result):
    lines = CLEAN.splitlines(keepends=True)
    boundaries = [i for i, line in enumerate(lines) if len(line) > 20][100:401:100]
    parts = [
        b"".join(lines[a:b]) for a, b in zip([0, *boundaries], [*boundaries, None], strict=True)
    ]
    names = [
        write_file("all/10.txt", b"\xef\xbb\xbf" + parts[0][:-1]),  # EOF terminates the line
        write_file("all/2.gz", gzip.compress(parts[1])),
        write_file("all/B/deep/x", parts[2].decode().encode("utf-16")),
        write_file("all/a", parts[3].replace(b"\n", b"\r")),
        write_file("all/é", parts[4]),
    ]
    write_file("all/empty", b"")
    write_file("all/.DS_Store", b"\0\0\0\1Bud1")
    os.symlink("..", "all/B/loop")
    assert train_on_paths(*names) == train_on_paths("all") == expected_result


def test_pipes_give_the_same_output_as_a_file():
    flags = ["-o", "-", "--threads", "1", "--size", "8"]
    expected = run_cli("train", write_file("clean.txt", CLEAN), *flags).stdout
    assert run_cli("train", "-", *flags, input=CLEAN).stdout == expected
    assert run_cli("train", "/dev/stdin", *flags, input=gzip.compress(CLEAN)).stdout == expected
    command = ["bash", "-c", '"$@" <(cat clean.txt)', "bash", *W2V_COMMAND, "train", *flags]
    assert subprocess.check_output(command) == expected


def test_output_does_not_depend_on_the_locale():
    write_file("ünï.txt", CLEAN)
    ascii_env = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert run_cli("vocab", "ünï.txt", env=ascii_env).stdout == run_cli("vocab", "ünï.txt").stdout


def test_case_and_no_break_spaces_are_kept():
    result = run_cli("vocab", "-", "--min-count", "1", input="A a 10\u00a0km a".encode())
    assert result.stdout.decode() == "</s> 1\na 2\nA 1\n10\u00a0km 1\n"


def test_bytes_that_are_not_utf8_pass_through_with_one_warning():
    write_file("old.txt", "café naïve café\n".encode("latin-1"))
    result = run_cli("vocab", "old.txt", "--min-count", "1")
    assert result.stdout == b"</s> 1\ncaf\xe9 2\nna\xefve 1\n"
    (warning,) = result.stderr.decode().splitlines()
    assert "'caf\\xe9'" in warning
    assert "--encoding" in warning
    assert not run_cli("vocab", "old.txt", "--min-count", "1", "-q").stderr
    converted = run_cli("vocab", "old.txt", "--min-count", "2", "--encoding", "latin-1")
    assert (converted.stdout, converted.stderr) == ("</s> 1\ncafé 2\n".encode(), b"")


def count_all_words(sources):
    return count_vocabulary(sources, VocabularySettings(min_count=1), threads=4)


def collect_warnings(read, directory):
    with pytest.warns(W2VWarning) as caught:
        read(find_sources([directory]))
    return [str(warning.message) for warning in caught]


@pytest.mark.parametrize("read", [count_all_words, lambda sources: list(tokenize_text(sources))])
@pytest.mark.parametrize("padding", [b"", CLEAN * 12], ids=["small", "large"])
def test_each_file_that_is_not_utf8_is_named_once(read, padding):
    write_file("in/a", padding + b"plain words")
    write_file("in/b", b"caf\xe9 " + padding + b"caf\xe9")
    write_file("in/c", padding + b"more words\n")
    write_file("in/d", padding + b"un na\xefve")
    first, second = collect_warnings(read, "in")
    assert first.startswith("in/b: some words, such as 'caf\\xe9', are not UTF-8")
    assert second.startswith("in/d: some words, such as 'na\\xefve', are not UTF-8")


@pytest.mark.parametrize("padding", [b"", CLEAN * 12], ids=["small", "large"])
def test_each_file_with_long_words_is_named_with_its_count(padding):
    write_file("in/a", padding + b"plain words")
    write_file("in/b", b"x" * 1001 + b" " + padding + b"y" * 1001)
    write_file("in/c", b"z" * 1001 + b" " + padding)
    write_file("in/d", b"more words")
    messages = [message.split(" of ")[0] for message in collect_warnings(count_all_words, "in")]
    assert messages == ["in/b: skipped 2 words", "in/c: skipped 1 word"]


def test_warning_count_is_limited():
    for index in range(100, 200):
        write_file(f"in/{index}", b"caf\xe9 " + b"x" * 20_000)
    messages = collect_warnings(count_all_words, "in")
    assert len(messages) == 22
    assert messages[10].endswith("(later files are not checked)")
    assert messages[-1].startswith("later files: skipped 90 words")


@pytest.mark.parametrize("kind", COMPRESSORS)
@pytest.mark.parametrize("length", [0, 7, 500, -1])
def test_error_names_a_truncated_compressed_file(kind, length):
    name = write_file(f"truncated.{kind}", COMPRESSORS[kind](CLEAN)[:length])
    assert f"{name}: the compressed file is truncated" in get_error_message(
        "vocab", write_file("good", CLEAN), name
    )


@pytest.mark.parametrize(
    ("data", "flags", "cause"),
    [
        (CLEAN + b"\0", [], "NUL bytes"),
        (TEXT.encode("utf-16le"), [], "NUL bytes"),
        (TEXT.encode("utf-16")[:-1], [], "cannot be decoded"),
        (b"caf\xe9 au lait", ["--encoding", "utf-8"], "cannot be decoded"),
    ],
    ids=["nul", "utf-16 without a BOM", "truncated utf-16", "wrong encoding"],
)
def test_error_names_a_file_that_cannot_be_decoded(data, flags, cause):
    message = get_error_message("vocab", write_file("bad.txt", data), *flags)
    assert message.startswith("w2v: bad.txt: ")
    assert cause in message


def test_missing_input_and_unknown_encodings():
    assert "nowhere.txt: cannot read: No such file" in get_error_message("vocab", "nowhere.txt")
    os.mkdir("empty")
    assert "empty: the directory contains no files" in get_error_message("vocab", "empty")
    for name in ("klingon", "rot13"):
        assert f"--encoding {name}" in get_error_message("vocab", "-", "--encoding", name, status=2)
