/* Parse the lines of an ARPA file, and score text with the resulting model.
 *
 * An n-gram is identified only by a 64-bit hash of its words. With a billion n-grams, about one
 * lookup in 10^10 is a false match. */
#ifndef W2V_ARPA_H
#define W2V_ARPA_H

#include "core/words.h"
#include "ngrams/record_sort.h"

typedef struct {
    uint64_t key;               /* never 0, which marks a free slot */
    float probability, backoff; /* as log10 */
} w2v_entry;

typedef struct {
    w2v_entry *slots; /* zero-initialized; slot_count must exceed the n-gram count */
    uint64_t slot_count;
    int order;
    uint32_t bos_row; /* the row of <s> */
} w2v_model;

typedef enum {
    W2V_LINE_OK,
    W2V_BAD_PROBABILITY,
    W2V_TOO_FEW_WORDS,
    W2V_WORD_TOO_LONG,
    W2V_WORD_NOT_A_UNIGRAM,
    W2V_BAD_BACKOFF,
} w2v_arpa_error;

typedef struct {
    size_t entry_count, line_count; /* up to the error, if any */
    w2v_arpa_error error;
} w2v_arpa_result;

/* Parse `length` bytes of complete lines, followed by W2V_WORD_PADDING readable bytes. `entries`
 * needs one element per line. Order 1 inserts into `words`; other orders only read it. */
w2v_status w2v_parse_arpa(const char *text, size_t length, int order, w2v_words *words,
                          w2v_entry *entries, w2v_arpa_result *parsed);

/* If an n-gram has duplicate entries, the first is kept. */
void w2v_model_insert(w2v_model *model, const w2v_entry *entries, size_t count);

/* Write log10 p of each row to `scores`. rows[0] is treated as the start of a line. */
void w2v_model_score(const w2v_model *model, const uint32_t *rows, size_t count, double *scores);

/* An n-gram's key is built from its last word backward, starting from 0. */
static inline uint64_t w2v_extend_key(uint64_t key, uint32_t previous_row) {
    uint64_t extended = w2v_mix_bits(w2v_mix_bits(key + previous_row + 1) + key);
    return extended + !extended;
}

#endif
