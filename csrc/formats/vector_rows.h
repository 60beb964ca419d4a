/* Read and write the rows of vector files. Words are passed as one string, each followed by
 * '\n'. */
#ifndef W2V_VECTOR_ROWS_H
#define W2V_VECTOR_ROWS_H

#include "core/platform.h"

#define W2V_TEXT_FLOAT_BYTES 64 /* FLT_MAX with a sign and 12 decimals, plus padding */
#define W2V_MAX_DECIMALS 12
#define W2V_BINARY (-2)
#define W2V_SHORTEST (-1) /* the fewest digits that round-trip */

typedef struct {
    int decimals; /* or W2V_BINARY or W2V_SHORTEST */
    char separator;
    bool ends_with_separator; /* as word2vec.c's text rows do */
} w2v_row_format;

/* Write each row: its word and a space (unless `words` is NULL), its values and '\n'. `out` needs
 * capacity for the words, 1 byte per row, and 4 (binary) or W2V_TEXT_FLOAT_BYTES per value. */
size_t w2v_format_vectors(const char *words, const float *matrix, size_t row_count, size_t stride,
                          size_t dim, w2v_row_format format, char *out);

typedef enum {
    W2V_ROW_OK,
    W2V_TOO_FEW_VALUES,
    W2V_MISALIGNED_ROW, /* a binary row does not end where the header says */
    W2V_NOT_A_NUMBER,
} w2v_row_error;

typedef struct {
    size_t row_count, line_count, bytes_read, word_bytes; /* up to the error, if any */
    w2v_row_error error;
} w2v_read_result;

/* Read up to `max_rows` complete rows. `words` needs `length` bytes. Blank and overlong words are
 * returned as empty. A binary row is complete once the following byte is present, which must be
 * '\n' if `has_newlines`. Text must be complete lines followed by 16 readable bytes; the last `dim`
 * fields of a line are its values, and everything before them is the word. */
w2v_read_result w2v_read_binary_rows(const char *data, size_t length, size_t dim, size_t max_rows,
                                     bool has_newlines, char *words, float *matrix);
w2v_read_result w2v_read_text_rows(const char *data, size_t length, size_t dim, size_t max_rows,
                                   char *words, float *matrix);

#endif
