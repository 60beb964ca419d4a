/* Interpolated modified Kneser-Ney and Lidstone's law. See docs/internals/method.md. */
#include "lm/estimate.h"

#include <math.h>

#include "core/write_digits.h"

static inline bool is_top_order(w2v_records counts) { return counts.width == counts.key_width + 2; }

static inline bool is_padded(const uint32_t *ngram, int order) {
    return order > 2 && ngram[order - 3] == W2V_EOS_ID;
}

/* Only these n-grams are looked up with their full history; the others serve as back-offs. */
static inline bool is_longest(w2v_records counts, const uint32_t *ngram) {
    return is_top_order(counts) ||
           (counts.key_width > 1 && ngram[counts.key_width - 2] == W2V_EOS_ID);
}

static inline uint64_t get_adjusted_count(w2v_records counts, const uint32_t *ngram) {
    return is_longest(counts, ngram) ? w2v_get_value(ngram + counts.key_width)
                                     : ngram[counts.key_width + 2];
}

static inline bool is_kept(const w2v_level *level, const uint32_t *ngram, int order) {
    return w2v_get_value(ngram + order) > level->threshold ||
           (order == 1 && (!level->threshold || *ngram == W2V_EOS_ID || *ngram == level->unk_row));
}

static inline double get_discount(const w2v_level *level, uint64_t count) {
    return level->discounts[count < 3 ? count : 3];
}

w2v_type_counts w2v_count_ngram_types(const w2v_level *level, w2v_records counts) {
    w2v_type_counts types = {0};
    for (size_t i = 0; i < counts.count; i++) {
        const uint32_t *ngram = w2v_get_record(counts, i);
        if (is_padded(ngram, counts.key_width)) continue;
        uint64_t count = get_adjusted_count(counts, ngram);
        types.with_count[count <= 4 ? count : 0]++;
        types.seen_count++;
        types.kept_count += is_kept(level, ngram, counts.key_width);
    }
    return types;
}

void w2v_shorten_ngrams(w2v_records counts, uint32_t *out) {
    for (size_t i = 0; i < counts.count; i++) {
        const uint32_t *ngram = w2v_get_record(counts, i);
        out = w2v_copy_fields(out, ngram, counts.key_width - 2);
        out = w2v_copy_fields(out, ngram + counts.key_width - 1, 3); /* the word and the count */
        *out++ = 1;
    }
}

/* Sums over the n-grams that share a context, up to record `end`. */
typedef struct {
    size_t end, kept_count;
    double total, pruned, backoff;
} context_sums;

static inline context_sums sum_context(const w2v_level *level, w2v_records counts, size_t start) {
    const uint32_t *first = w2v_get_record(counts, start), *ngram = first;
    context_sums sums = {.end = start};
    double discounted = 0;
    do {
        uint64_t count = get_adjusted_count(counts, ngram);
        sums.total += (double)count;
        if (is_kept(level, ngram, counts.key_width)) {
            sums.kept_count++;
            discounted += get_discount(level, count);
        } else {
            sums.pruned += (double)count;
        }
        ngram += counts.width;
    } while (++sums.end < counts.count && !w2v_compare_keys(ngram, first, counts.key_width - 1));

    if (is_padded(first, counts.key_width)) sums.kept_count = 0;
    double unlisted = level->outcome_count - (double)sums.kept_count;
    if (level->kneser_ney)
        sums.backoff = (discounted + sums.pruned) / sums.total;
    else if (is_longest(counts, first)) /* unlisted words divide the pruned counts */
        sums.backoff = (level->lambda + (unlisted ? sums.pruned / unlisted : 0)) *
                       level->outcome_count / (sums.total + level->lambda * level->outcome_count);
    else
        sums.backoff = 1;
    return sums;
}

static inline uint32_t *write_float(uint32_t *out, double value) {
    memcpy(out, &(float){(float)value}, sizeof(float));
    return out + 1;
}

static inline float get_float(w2v_records records, size_t i) {
    float value;
    memcpy(&value, w2v_get_record(records, i) + records.key_width, sizeof value);
    return value;
}

size_t w2v_list_backoffs(const w2v_level *level, w2v_records counts, uint32_t *out) {
    size_t record_count = 0;
    for (size_t start = 0; start < counts.count;) {
        context_sums sums = sum_context(level, counts, start);
        if (sums.kept_count && sums.backoff != 1) {
            const uint32_t *ngram = w2v_get_record(counts, start);
            out = w2v_copy_fields(out, ngram + 1, counts.key_width - 2);
            *out = *ngram;
            out = write_float(out + 1, sums.backoff);
            record_count++;
        }
        start = sums.end;
    }
    return record_count;
}

/* log10 with seven decimals. ARPA files write -99 for a probability of 0. */
static inline char *write_log10(char *out, double value) {
    double exponent = value > 1e-99 ? log(value) * 0.43429448190325182765 : -99;
    uint32_t units = (uint32_t)(fabs(exponent) * 1e7 + 0.5), integer = units / 10000000;
    if (!units) {
        *out = '0';
        return out + 1;
    }
    *out = '-';
    out += exponent < 0;
    *out = (char)('0' + integer / 10);
    out += integer >= 10;
    *out++ = (char)('0' + integer % 10);
    /* The decimal point replaces the first of the eight digits, which is 0. */
    uint64_t text = w2v_load64(".0000000") | w2v_split_digits(units % 10000000);
    memcpy(out, &text, sizeof text);
    return out + sizeof text;
}

/* The lower-order records [start, end) whose context is a prefix of the current one. */
typedef struct {
    size_t start, end;
} record_range;

static inline record_range find_shorter_context(w2v_records lower, record_range previous,
                                                const uint32_t *ngram) {
    int width = lower.key_width - 1;
    if (previous.start < previous.end &&
        !w2v_compare_keys(w2v_get_record(lower, previous.start), ngram, width))
        return previous;
    size_t start = previous.end;
    while (start < lower.count && w2v_compare_keys(w2v_get_record(lower, start), ngram, width) < 0)
        start++;
    size_t end = start;
    while (end < lower.count && !w2v_compare_keys(w2v_get_record(lower, end), ngram, width)) end++;
    return (record_range){start, end};
}

/* The probabilities of the suffixes of n-grams [start, end). */
enum { SEARCH_BATCH_SIZE = 16 };
typedef struct {
    size_t start, end;
    float probabilities[SEARCH_BATCH_SIZE];
} suffix_batch;

/* A kept n-gram's suffix is at least as frequent, so it is always in `lower`. Consecutive n-grams
 * usually search the same range, so they are batched to overlap their cache misses. */
static inline void find_suffixes(w2v_records lower, record_range range, w2v_records counts,
                                 size_t start, suffix_batch *batch) {
    uint32_t words[SEARCH_BATCH_SIZE];
    size_t indices[SEARCH_BATCH_SIZE], count = 0;
    const uint32_t *first_ngram = w2v_get_record(counts, start);
    for (; count < SEARCH_BATCH_SIZE && start + count < counts.count; count++) {
        const uint32_t *ngram = w2v_get_record(counts, start + count);
        if (w2v_compare_keys(ngram, first_ngram, lower.key_width - 1)) break;
        words[count] = ngram[lower.key_width];
        indices[count] = range.start;
    }
    for (size_t remaining = range.end - range.start; remaining > 1; remaining -= remaining / 2) {
        for (size_t i = 0; i < count; i++) {
            uint32_t word = w2v_get_record(lower, indices[i] + remaining / 2)[lower.key_width - 1];
            indices[i] += remaining / 2 & -(size_t)(word <= words[i]);
        }
    }
    for (size_t i = 0; i < count; i++)
        batch->probabilities[i] = indices[i] < range.end ? get_float(lower, indices[i]) : 0;
    batch->start = start;
    batch->end = start + count;
}

static inline float find_backoff(w2v_records backoffs, size_t *next, const uint32_t *ngram) {
    if (ngram[backoffs.key_width - 1] == W2V_EOS_ID) return 1; /* that key belongs to <s> */
    for (; *next < backoffs.count; ++*next) {
        int sign = w2v_compare_keys(w2v_get_record(backoffs, *next), ngram, backoffs.key_width);
        if (sign == 0) return get_float(backoffs, (*next)++);
        if (sign > 0) break;
    }
    return 1;
}

static inline char *write_ngram(char *out, const w2v_words *words, const uint32_t *ngram,
                                int order) {
    for (int field = order - 2; field >= 0; field--) {
        if (ngram[field] == W2V_EOS_ID)
            out = (char *)memcpy(out, "<s>", 4) + 3;
        else
            out = w2v_write_word(out, words, ngram[field]);
        *out++ = ' ';
    }
    return w2v_write_word(out, words, ngram[order - 1]);
}

/* Prefetch the words of the last two fields. GCC would drop a call that only prefetches. */
static inline __attribute__((always_inline)) void prefetch_words(
    const w2v_words *words, w2v_records counts, size_t i) {
    enum { DISTANCE = 8 };
    if (i + 2 * DISTANCE >= counts.count || counts.key_width < 2) return;
    for (int field = counts.key_width - 2; field < counts.key_width; field++) {
        __builtin_prefetch(words->offsets + w2v_get_record(counts, i + 2 * DISTANCE)[field]);
        __builtin_prefetch(w2v_get_word(words, w2v_get_record(counts, i + DISTANCE)[field]));
    }
}

size_t w2v_format_ngrams(const w2v_level *shared_level, const w2v_words *shared_words,
                         w2v_records counts, w2v_records lower, w2v_records backoffs, char *out,
                         uint32_t *probabilities, size_t *record_count) {
    /* Local copies cannot alias `out`, so the compiler need not reload them. */
    const w2v_level level = *shared_level;
    const w2v_words words = *shared_words;
    int order = counts.key_width;
    char *end = out;
    record_range lower_range = {0, 0};
    suffix_batch batch = {0};
    size_t next_backoff = 0, kept_count = 0;
    for (size_t i = 0; i < counts.count;) {
        context_sums sums = sum_context(&level, counts, i);
        if (!sums.kept_count) i = sums.end;
        if (sums.kept_count && order > 1 && level.kneser_ney)
            lower_range = find_shorter_context(lower, lower_range, w2v_get_record(counts, i));
        for (; i < sums.end; i++) {
            const uint32_t *ngram = w2v_get_record(counts, i);
            prefetch_words(&words, counts, i);
            if (!is_kept(&level, ngram, order)) continue;
            uint64_t count = get_adjusted_count(counts, ngram);
            double probability = 1 / level.outcome_count;
            if (level.kneser_ney) {
                if (order > 1) {
                    if (i >= batch.end) find_suffixes(lower, lower_range, counts, i, &batch);
                    probability = batch.probabilities[i - batch.start];
                }
                probability = ((double)count - get_discount(&level, count)) / sums.total +
                              sums.backoff * probability;
            } else if (is_longest(counts, ngram)) {
                /* Unigrams cannot back off, so <unk> receives the pruned counts. */
                double extra = order == 1 && *ngram == level.unk_row ? sums.pruned : 0;
                probability = ((double)count + extra + level.lambda) /
                              (sums.total + level.lambda * level.outcome_count);
            }
            end = write_log10(end, probability < 1 ? probability : 1);
            *end++ = '\t';
            end = write_ngram(end, &words, ngram, order);
            if (!is_top_order(counts)) {
                *end++ = '\t';
                end = write_log10(end, find_backoff(backoffs, &next_backoff, ngram));
                probabilities =
                    write_float(w2v_copy_fields(probabilities, ngram, order), probability);
                kept_count++;
            }
            *end++ = '\n';
        }
    }
    *record_count = kept_count;
    return (size_t)(end - out);
}
