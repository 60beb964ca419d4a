#include "core/parse_numbers.h"
#include "formats/vector_rows.h"

/* Without newlines, misaligned rows can only be detected by the huge floats that they contain. */
#define MAX_UNTERMINATED_VALUE 1e12f
#define MAX_SKIPPED_WORD_BYTES (1 << 20)

static void add_row(w2v_read_result *result, char *words, const char *word, size_t length) {
    if (length > W2V_MAX_WORD_BYTES) length = 0;
    memcpy(words + result->word_bytes, word, length);
    result->word_bytes += length;
    words[result->word_bytes++] = '\n';
    result->row_count++;
}

static bool is_bounded(const float *values, size_t dim, float bound) {
    int exceeds = 0;
    for (size_t i = 0; i < dim; i++) exceeds |= !(fabsf(values[i]) < bound);
    return !exceeds;
}

/* The suffix of a word with a space, such as "bar " of "foo bar ", can parse as a float near 1e-19.
 * That is valid only if the entire row has decayed to such values. */
static bool starts_with_word_suffix(const float *row, size_t dim) {
    const char *bytes = (const char *)row;
    return bytes[3] == ' ' && bytes[0] > ' ' && bytes[1] > ' ' && bytes[2] > ' ' &&
           !is_bounded(row, dim, 1e-9f);
}

static inline w2v_row_error copy_values(const char *cursor, size_t dim, bool has_newlines,
                                        float *row) {
    memcpy(row, cursor, dim * sizeof *row);
    bool is_terminated = cursor[dim * sizeof *row] == '\n';
    if (has_newlines && !is_terminated) return W2V_MISALIGNED_ROW;
    if (!is_bounded(row, dim, MAX_UNTERMINATED_VALUE)) {
        if (!is_bounded(row, dim, INFINITY)) return W2V_NOT_A_NUMBER;
        if (!is_terminated) return W2V_MISALIGNED_ROW;
    }
    return is_terminated || !starts_with_word_suffix(row, dim) ? W2V_ROW_OK : W2V_MISALIGNED_ROW;
}

w2v_read_result w2v_read_binary_rows(const char *data, size_t length, size_t dim, size_t max_rows,
                                     bool has_newlines, char *words, float *matrix) {
    w2v_read_result result = {0};
    const char *end = data + length;
    const size_t row_bytes = dim * sizeof *matrix;
    while (result.row_count < max_rows) {
        const char *word = data + result.bytes_read;
        for (int i = 0; i < 2; i++) /* the previous row's newline, and a "\n" word */
            word += word < end && *word == '\n';
        const char *space = word;
        while (space < end && *space != ' ' && *space != '\n' && *space) space++;
        if (space - word > MAX_SKIPPED_WORD_BYTES || (space < end && *space != ' ')) {
            result.error = W2V_MISALIGNED_ROW;
            break;
        }
        if ((size_t)(end - space) < 2 + row_bytes) break;
        const char *values = space + 1;
        float *row = matrix + result.row_count * dim;
        if (space == word) { /* further spaces are a blank word or the values' first bytes */
            const char *start = values;
            while (start < end && *start == ' ' && start - values < W2V_MAX_WORD_BYTES) start++;
            if ((size_t)(end - start) <= row_bytes) {
                if (values + row_bytes + 1 != end || end[-1] != '\n') break;
                start = values;
            }
            while (start > values && copy_values(start, dim, has_newlines, row)) start--;
            values = start;
        }
        if ((result.error = copy_values(values, dim, has_newlines, row))) break;
        add_row(&result, words, word, (size_t)(space - word));
        result.bytes_read = (size_t)(values - data) + row_bytes;
    }
    return result;
}

/* Returns the line's end, or NULL unless exactly `dim` numbers precede it. */
static inline const char *read_values(const char *cursor, size_t dim, float *row) {
    for (size_t column = 0; cursor && column < dim; column++)
        cursor = w2v_parse_float(w2v_skip_blanks(cursor), row + column);
    return cursor && *(cursor = w2v_skip_blanks(cursor)) == '\n' ? cursor : NULL;
}

/* A word may contain spaces, so the values are the line's last `dim` fields. Returns NULL if there
 * are too few fields. A line that starts with a blank may have an empty word. */
static const char *find_word_end(const char *line, const char *word, size_t dim) {
    size_t field_count = 0;
    for (const char *c = word; *c != '\n'; c = w2v_skip_blanks(w2v_find_field_end(c)))
        field_count++;
    if (field_count < dim + (line == word)) return NULL;
    for (; field_count > dim; field_count--) word = w2v_find_field_end(w2v_skip_blanks(word));
    return word;
}

w2v_read_result w2v_read_text_rows(const char *data, size_t length, size_t dim, size_t max_rows,
                                   char *words, float *matrix) {
    w2v_read_result result = {0};
    for (; result.bytes_read < length && result.row_count < max_rows; result.line_count++) {
        const char *line = data + result.bytes_read;
        const char *word = w2v_skip_blanks(line), *line_end = word;
        if (*word != '\n') {
            const char *word_end = w2v_find_field_end(word);
            float *row = matrix + result.row_count * dim;
            if (!(line_end = read_values(word_end, dim, row))) {
                if (!(word_end = find_word_end(line, word, dim)))
                    result.error = W2V_TOO_FEW_VALUES;
                else if (!(line_end = read_values(word_end, dim, row)))
                    result.error = word_end == word ? W2V_TOO_FEW_VALUES : W2V_NOT_A_NUMBER;
            }
            if (result.error) break;
            add_row(&result, words, word, (size_t)(word_end - word));
        }
        result.bytes_read = (size_t)(line_end - data) + 1;
    }
    return result;
}
