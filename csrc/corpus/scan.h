/* The tokenizer. Each thread scans a chunk of text into a small local table. Chunks are merged in
 * corpus order, so ids and counts depend on neither the thread count nor the chunk boundaries. */
#ifndef W2V_SCAN_H
#define W2V_SCAN_H

#include "core/words.h"

typedef struct {
    w2v_words types;  /* the chunk's distinct tokens, with their counts */
    uint32_t *tokens; /* [token_count] ids into `types`, without the skipped words */
    size_t token_count;
    size_t skipped_count;  /* words longer than W2V_MAX_WORD_BYTES */
    uint32_t *merged_ids;  /* [types.size] each type's id in the table it was merged into */
    uint32_t *new_indices; /* [new_count] indices of the tokens that are not in `known` */
    size_t new_count;
    char *text;          /* a padded copy of the chunk */
    size_t capacity;
} w2v_chunk;

w2v_status w2v_chunk_init(w2v_chunk *chunk);
void w2v_chunk_free(w2v_chunk *chunk);

/* Split `text` at ASCII whitespace; LF, CRLF and CR each give one line-end token. `text` must have
 * no NUL, be under 4 GB, and not end inside a word or a CRLF.
 *
 * If `known` is not NULL, line ends and its words get their ids in `known`, and only the other
 * words go into `types`. Another thread may be inserting into `known`, within reserved capacity. */
w2v_status w2v_chunk_scan(w2v_chunk *chunk, const char *text, size_t length,
                          const w2v_words *known);

/* Add the chunk's counts to `words`, whose first word is "</s>", and fill `merged_ids`. */
w2v_status w2v_chunk_merge(w2v_chunk *chunk, w2v_words *words);

/* Write each token's row in `vocabulary`, or W2V_NO_WORD, to `rows`. Overwrites `merged_ids`. */
void w2v_chunk_find_rows(w2v_chunk *chunk, const w2v_words *vocabulary, uint32_t *rows);

#endif
