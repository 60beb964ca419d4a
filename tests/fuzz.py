"""Fuzz a parser with libFuzzer: fuzz.py PARSER [libFuzzer's flags].

Any exception other than W2VError is a failure. scripts/check-sanitizers runs this.
"""

import ctypes
import gzip
import os
import struct
import sys
import tempfile
import traceback
import warnings
from contextlib import suppress
from pathlib import Path

from support import compute_expected_vocabulary, list_word_counts

from w2vcli.corpus.counting import count_vocabulary, read_vocabulary
from w2vcli.errors import W2VError
from w2vcli.files.inputs import find_file, read_text
from w2vcli.formats.arpa import read_arpa
from w2vcli.formats.ratings import read_ratings
from w2vcli.formats.vector_reader import read_vectors
from w2vcli.formats.vector_writer import format_vectors
from w2vcli.lm.perplexity import score_text
from w2vcli.progress import SILENT
from w2vcli.settings import SubsampleSettings, TableFormat
from w2vcli.text.sessions import SessionSettings, build_sessions
from w2vcli.text.subsampling import subsample_corpus
from w2vcli.text.tokenizing import tokenize_text

ARPA = (
    b"\\data\\\nngram 1=5\nngram 2=2\nngram 3=1\n\n\\1-grams:\n-1\t<unk>\n-99\t<s>\t-0.5\n"
    b"-1\t</s>\n-0.7\ta\t-2e-1\n-0.9\tb\n\n\\2-grams:\n-0.3\t<s> a\t-0.1\n-0.4\ta b\n\n"
    b"\\3-grams:\n-0.2\t<s> a b\n\n\\end\\\n"
)


def build_fasttext_model(pruned_count_field, quantized_field):
    """Return a model with 2 words, 3 buckets and dim 2. A pre-2017 file has both fields empty."""
    settings = struct.pack("<12id", 2, 5, 5, 5, 5, 1, 2, 2, 3, 1, 4, 100, 1e-4)
    entries = b"".join(word.encode() + struct.pack("<xqx", 5) for word in ("</s>", "naïve"))
    matrices = (struct.pack(f"<2q{2 * n}f", n, 2, *range(2 * n)) for n in (5, 2))
    dictionary = struct.pack("<3iq", 2, 2, 0, 10) + pruned_count_field + entries
    return quantized_field.join([settings + dictionary, *matrices])


SEEDS = {
    "corpus": [
        "a naïve 1,000.5 don't\r\n語 </s> a-rather-long-word\r".encode(),
        b'<a b="c">d&amp;lt;br&gt; <!-- e --> <script>f</script> http://g.co/h #i',
        b"x" * 999 + b" y\n",
        b"</s> 3\nword 12\n",
        "a b\n".encode("utf-16"),
        gzip.compress(b"a b\n"),
    ],
    "vectors": [
        b"2 3\na 1 -2.5 3e-7 \nb c .5 1E3 +0\r\n",
        b"a 0.12345678901234567890 1\nb 3 4\n",
        b"2 2\na " + struct.pack("2f", 1, 2) + b"\nb " + struct.pack("2f", 3, 4),
    ],
    "table": [
        b'Title\n\nuser,item,at\n1, "a ""b""",2024-06-01\n\\N,7.0,,\n2,"c\\"\n",1717252200\n',
        b'user\titem\tat\n1\t"a\t5\n',
        b"word1;word2;score\na;b;1,5\n",
        b'{"user": 1, "item": ["a"], "at": "2024-06-01T10:00Z"}\n',
    ],
    "arpa": [ARPA],
    "fasttext": [
        struct.pack("<2i", 793712314, 12) + build_fasttext_model(struct.pack("<q", -1), b"\0"),
        build_fasttext_model(b"", b""),
    ],
}


def fuzz_corpus(source):
    settings = SubsampleSettings(sample=0.1)
    text = b"".join(read_text(source))
    with suppress(W2VError):
        read_vocabulary([source], settings)
    with suppress(W2VError):
        list(tokenize_text([source], threads=1))
        list(tokenize_text([source], web=True, segment=False))
    list(subsample_corpus([source], settings, threads=1))
    actual = list_word_counts(count_vocabulary([source], settings, 1))
    assert actual == compute_expected_vocabulary(text)


def fuzz_table(source):
    with suppress(W2VError):
        read_ratings(source)
    for delimiter in (None, " ", "::"):
        settings = SessionSettings("user", "item", "at", table_format=TableFormat(delimiter))
        with suppress(W2VError):
            list(build_sessions([source], settings))


def fuzz_vectors(source):
    loaded = read_vectors(source)
    for layout in ("text", "word2vec", "binary"):
        list(format_vectors(loaded, layout))


def fuzz_fasttext(source):
    loaded = read_vectors(source)
    for word in (b"", b"\x80\xff", *loaded.words) if loaded.get_oov_vector else ():
        assert loaded.get_oov_vector(word + b"s").shape == loaded.matrix[0].shape


def fuzz_arpa(source):
    score_text(read_arpa(source, 1, SILENT), [find_file("text")], 1)


def run_libfuzzer(arguments, test_input):
    """libFuzzer is preloaded, with tests/fuzz_counters.c. atheris does not run on this Python."""
    process = ctypes.CDLL(None)
    counters = (ctypes.c_uint8 * 2**16).in_dll(process, "python_line_counters")

    def count_line(code, line):
        if "/w2vcli/" not in code.co_filename:
            return sys.monitoring.DISABLE
        counters[hash((code.co_filename, line)) % len(counters)] = 1
        return None

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t)
    def run_input(data, size):
        try:
            test_input(ctypes.string_at(data, size))
        except BaseException:
            traceback.print_exc()
            os.abort()  # libFuzzer then saves the input
        return 0

    tool, event = sys.monitoring.COVERAGE_ID, sys.monitoring.events.LINE
    sys.monitoring.use_tool_id(tool, "fuzz")
    sys.monitoring.register_callback(tool, event, count_line)
    sys.monitoring.set_events(tool, event)
    argv = (ctypes.c_char_p * (len(arguments) + 1))(*map(os.fsencode, arguments))
    argc, argv = ctypes.c_int(len(arguments)), ctypes.pointer(argv)
    sys.exit(process.LLVMFuzzerRunDriver(ctypes.byref(argc), ctypes.byref(argv), run_input))


def main():
    name, *flags = sys.argv[1:]
    fuzz_parser = globals()[f"fuzz_{name}"]
    warnings.simplefilter("ignore")
    os.chdir(tempfile.mkdtemp(dir="."))
    os.mkdir("seeds")
    for index, seed in enumerate(SEEDS[name]):
        Path(f"seeds/{index}").write_bytes(seed)
    Path("text").write_text("a b a c\n\nb b a\n")

    def fuzz_input(data):
        Path("input").write_bytes(data)
        with suppress(W2VError):
            fuzz_parser(find_file("input"))

    run_libfuzzer([sys.argv[0], *flags, "seeds"], fuzz_input)


if __name__ == "__main__":
    main()
