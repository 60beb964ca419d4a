/* These loops are branchless, because subsampling decisions and line ends are unpredictable. */
#include "text/rewrite.h"

#include "core/random.h"

size_t w2v_subsample_rows(const uint32_t *rows, size_t count, const uint16_t *keep_thresholds,
                          uint64_t rng_state, uint32_t *kept) {
    size_t kept_count = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t next = rng_state, is_eos = rows[i] == W2V_EOS_ID;
        kept[kept_count] = rows[i];
        kept_count += is_eos | (w2v_rng_next16(&next) <= keep_thresholds[rows[i]]);
        rng_state = is_eos ? rng_state : next;
    }
    return kept_count;
}

static inline bool is_phrase(w2v_phrases phrases, uint32_t first, uint32_t second) {
    if (first >= phrases.row_count) return false;
    uint32_t i = phrases.starts[first], end = phrases.starts[first + 1];
    for (uint32_t remaining = end - i; remaining > 1; remaining -= remaining / 2)
        i += remaining / 2 & -(uint32_t)(phrases.seconds[i + remaining / 2] <= second);
    return (i < end) & (phrases.seconds[i] == second);
}

void w2v_mark_phrases(w2v_phrases phrases, const uint32_t *rows, size_t count, uint32_t previous,
                      uint32_t *marked) {
    for (size_t i = 0; i < count; i++) {
        previous = is_phrase(phrases, previous, rows[i]) ? rows[i] | W2V_JOINED : rows[i];
        marked[i] = previous;
    }
}

size_t w2v_count_joined_bytes(const w2v_words *words, const uint32_t *rows, size_t count) {
    size_t bytes = W2V_WORD_PADDING;
    for (size_t i = 0; i < count; i++)
        bytes += w2v_get_word_length(words, rows[i] & ~W2V_JOINED) + 1;
    return bytes;
}

size_t w2v_join_words(const w2v_words *words, const uint32_t *rows, size_t count, char *out) {
    char *end = out;
    size_t after_word = 1;
    for (size_t i = 0; i < count; i++) {
        size_t is_word = rows[i] != W2V_EOS_ID;
        *end = rows[i] & W2V_JOINED ? '_' : ' ';
        end += after_word & is_word;
        char *word_end = w2v_write_word(end, words, rows[i] & ~W2V_JOINED);
        size_t length = (size_t)(word_end - end) & -is_word;
        end[length] = '\n';
        end += length + !is_word;
        after_word = is_word;
    }
    return (size_t)(end - out);
}
