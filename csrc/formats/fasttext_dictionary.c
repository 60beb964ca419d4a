#include "formats/fasttext_dictionary.h"

#include <string.h>

enum { BYTES_AFTER_WORD = 1 + sizeof(int64_t) + 1 };

size_t w2v_read_fasttext_entries(const char *data, size_t length, size_t entry_count, char *words,
                                 int64_t *counts) {
    size_t offset = 0;
    for (size_t entry = 0; entry < entry_count; entry++) {
        const char *word = data + offset, *end = memchr(word, 0, length - offset);
        if (!end || (size_t)(data + length - end) < BYTES_AFTER_WORD) return 0;
        size_t word_bytes = (size_t)(end - word);
        if (words) {
            words = (char *)memcpy(words, word, word_bytes + 1) + word_bytes + 1;
            memcpy(counts + entry, end + 1, sizeof *counts);
        }
        offset += word_bytes + BYTES_AFTER_WORD;
    }
    return offset;
}
