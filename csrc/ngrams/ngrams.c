#include "ngrams/ngrams.h"

#include "core/write_digits.h"

size_t w2v_list_ngrams(const uint32_t *rows, size_t count, int order, bool for_model,
                       uint32_t *out) {
    size_t record_count = 0;
    for (size_t i = (size_t)order - 1; i < count; i++) {
        uint32_t *record = out + record_count * (size_t)(order + 2), line_mask = UINT32_MAX;
        for (int distance = 1; distance < order; distance++) {
            uint32_t row = rows[i - (size_t)distance];
            line_mask &= -(uint32_t)(row != W2V_EOS_ID);
            record[for_model ? distance - 1 : order - 1 - distance] = row & line_mask;
        }
        record[order - 1] = rows[i];
        w2v_set_value(record + order, 1);
        record_count += for_model | ((line_mask & rows[i]) != 0);
    }
    return record_count;
}

size_t w2v_count_ngram_bytes(const w2v_words *words, w2v_records records, int start_field) {
    size_t bytes = 0;
    for (size_t i = 0; i < records.count; i++)
        for (int field = start_field; field < records.key_width; field++)
            bytes += w2v_get_word_length(words, w2v_get_record(records, i)[field]) + 1;
    return bytes;
}

size_t w2v_format_table(const w2v_words *words, w2v_records records, double token_count,
                        double lambda, double denominator, char *out) {
    char *end = out, numbers[W2V_TABLE_SUFFIX_BYTES] = {0};
    uint64_t previous_count = 0;
    size_t length = 0;
    for (size_t i = 0; i < records.count; i++) {
        const uint32_t *record = w2v_get_record(records, i);
        uint64_t count = ~((uint64_t)record[0] << 32 | record[1]);
        if (!length || count != previous_count) {
            char *next = numbers;
            *next++ = '\t';
            next = w2v_write_integer(next, count);
            *next++ = '\t';
            next = w2v_write_printf(next, 'g', 7, (double)count / token_count);
            *next++ = '\t';
            next = w2v_write_printf(next, 'g', 7, ((double)count + lambda) / denominator);
            *next++ = '\n';
            length = (size_t)(next - numbers);
        }
        previous_count = count;
        for (int field = 2; field < records.key_width; field++) {
            end = w2v_write_word(end, words, record[field]);
            *end++ = ' ';
        }
        memcpy(--end, numbers, sizeof numbers);
        end += length;
    }
    return (size_t)(end - out);
}
