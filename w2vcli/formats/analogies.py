"""Analogy questions, as in word2vec.c's questions-words.txt."""

from w2vcli.data.vector_set import decode_word
from w2vcli.errors import W2VError, format_word
from w2vcli.files.inputs import Source, read_lines


def read_analogies(source: Source) -> dict[str, list[list[str]]]:
    """Return each question's four words, by section. A `: name` line starts a section."""
    sections: dict[str, list[list[str]]] = {}
    section_name = "all"
    for line_number, line in enumerate(read_lines(source), 1):
        words = [decode_word(word) for word in line.split()]
        if words and words[0].startswith(":") and (words[0] == ":" or len(words) != 4):
            section_name = " ".join(words)[1:].strip()
        elif len(words) == 4 and words[0] != "#":
            sections.setdefault(section_name, []).append(words)
        elif words and not words[0].startswith("#"):
            raise W2VError(
                f"{source.name}:{line_number}: expected four words, found "
                f"{format_word(line.strip())}; write one question per line"
            )
    if not sections:
        raise W2VError(f"{source.name}: has no questions; check the file")
    return sections
