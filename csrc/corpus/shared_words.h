/* A word table that multiple threads count into.
 *
 * Each chunk goes through three steps: (1) look up its tokens and collect the new words; (2) insert
 * those words, serialized in corpus order, so that ids follow first appearance for any thread
 * count; (3) add the counts. Only step 2 waits for other threads, and it handles only new words. */
#ifndef W2V_SHARED_WORDS_H
#define W2V_SHARED_WORDS_H

#include "corpus/scan.h"

typedef struct w2v_shared_words w2v_shared_words;

/* `words` must begin with "</s>" and outlive the result. Returns NULL if allocation fails. */
w2v_shared_words *w2v_shared_new(w2v_words *words);
void w2v_shared_free(w2v_shared_words *shared);

/* Step 1. Thread-safe. */
w2v_status w2v_shared_look_up(w2v_shared_words *shared, w2v_chunk *chunk, const char *text,
                              size_t length);

/* Step 2. The caller serializes calls. Afterward all the chunk's tokens are ids in the table. */
w2v_status w2v_shared_insert(w2v_shared_words *shared, w2v_chunk *chunk);

/* Step 3. Thread-safe. */
w2v_status w2v_shared_count(w2v_shared_words *shared, const w2v_chunk *chunk);

/* Remove all words but "</s>". Chunks between steps 1 and 2 must repeat step 1. */
void w2v_shared_clear(w2v_shared_words *shared);

#endif
