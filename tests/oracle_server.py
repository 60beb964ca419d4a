"""Serve the requests of oracles.py, one JSON line each, in the interpreter of scripts/oracles."""

import json
import os
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import kenlm
import numpy as np
from gensim.models import KeyedVectors
from gensim.models.fasttext import ft_ngram_hashes, load_facebook_model, load_facebook_vectors


def load_fasttext_model(path):
    model = load_facebook_model(path)
    model.wv.syn1neg, model.wv.counts = model.syn1neg, model.wv.expandos["count"]
    return model.wv


def wrap_fasttext_command(path):
    def print_word_vectors(words):
        command = ["fasttext", "print-word-vectors", path]
        output = subprocess.check_output(command, input="\n".join(words), encoding="utf-8")
        return [list(map(float, line.split()[1:])) for line in output.splitlines()]

    def print_sentence_vectors(lines):
        command, text = ["fasttext", "print-sentence-vectors", path], "\n".join([*lines, ""])
        output = subprocess.check_output(command, input=text, encoding="utf-8")
        return [list(map(float, line.split())) for line in output.splitlines()]

    return SimpleNamespace(
        print_word_vectors=print_word_vectors, print_sentence_vectors=print_sentence_vectors
    )


def save_vectors(words, matrix, options):
    """Return the file that gensim writes, in hexadecimal."""
    vectors = KeyedVectors(matrix.shape[1])
    vectors.add_vectors(words, matrix)
    with tempfile.NamedTemporaryFile() as file:
        vectors.save_word2vec_format(file.name, **options)
        return file.read().hex()


LOADERS = {
    "gensim_word2vec": KeyedVectors.load_word2vec_format,
    "gensim_fasttext_model": load_fasttext_model,
    "gensim_fasttext_vectors": load_facebook_vectors,
    "gensim": lambda _: SimpleNamespace(ft_ngram_hashes=ft_ngram_hashes, save_vectors=save_vectors),
    "fasttext": wrap_fasttext_command,
    "kenlm": kenlm.Model,
}


def encode_value(value):
    if isinstance(value, np.ndarray):
        return [*value]
    if isinstance(value, np.floating):
        return float(str(value))  # the shortest digits that round-trip the float32
    return value.item() if isinstance(value, np.generic) else list(value)


def decode_array(value):
    return np.float32(value["array"]) if "array" in value else value


def main():
    for line in sys.stdin:
        request = json.loads(line, object_hook=decode_array)
        os.chdir(request["directory"])
        model = LOADERS[request["loader"]](request["path"], **request["options"])
        result = getattr(model, request["attribute"])
        if request["calls"] is not None:
            result = [result(*arguments) for arguments in request["calls"]]
        print(json.dumps(result, default=encode_value), flush=True)


if __name__ == "__main__":
    main()
