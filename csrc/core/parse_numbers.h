/* Locale-independent parsing of fields and decimal numbers. The text must end in '\n' and be
 * followed by W2V_WORD_PADDING readable bytes. */
#ifndef W2V_PARSE_NUMBERS_H
#define W2V_PARSE_NUMBERS_H

#include <math.h>

#include "core/words.h"

static inline bool w2v_is_blank(char byte) { return byte == ' ' || byte == '\t' || byte == '\r'; }
static inline bool w2v_is_field_end(char byte) { return w2v_is_blank(byte) || byte == '\n'; }
static inline bool w2v_is_digit(char byte) { return byte >= '0' && byte <= '9'; }

static inline const char *w2v_skip_blanks(const char *cursor) {
    while (w2v_is_blank(*cursor)) cursor++;
    return cursor;
}

/* Most words end within eight bytes, so test eight at a time for a byte <= ' '. */
static inline const char *w2v_find_field_end(const char *cursor) {
    const uint64_t ones = UINT64_C(0x0101010101010101);
    for (;;) {
        uint64_t bytes = w2v_load64(cursor), low = (bytes - ones * '!') & ~bytes & ones * 0x80;
        cursor += low ? __builtin_ctzll(low) / 8 : 8;
        if (!low) continue;
        if (w2v_is_field_end(*cursor)) return cursor;
        cursor++;
    }
}

static const double w2v_powers_of_ten[] = {1,    1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                           1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                           1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

/* Returns the end of the field, or NULL if it is not a finite number. */
static inline const char *w2v_parse_float(const char *cursor, float *number) {
    const int64_t max_mantissa = 100000000000000000; /* later digits are below float precision */
    uint32_t is_negative = *cursor == '-';
    cursor += is_negative | (*cursor == '+');
    if (!w2v_is_digit(cursor[*cursor == '.'])) return NULL;
    int64_t mantissa = 0, exponent = 0;
    for (; w2v_is_digit(*cursor); cursor++) {
        if (mantissa < max_mantissa)
            mantissa = mantissa * 10 + (*cursor - '0');
        else
            exponent++;
    }
    for (cursor += *cursor == '.'; w2v_is_digit(*cursor); cursor++) {
        if (mantissa >= max_mantissa) continue;
        mantissa = mantissa * 10 + (*cursor - '0');
        exponent--;
    }
    if (*cursor == 'e' || *cursor == 'E') {
        int64_t sign = cursor[1] == '-' ? -1 : 1, power = 0;
        cursor += cursor[1] == '-' || cursor[1] == '+' ? 2 : 1;
        if (!w2v_is_digit(*cursor)) return NULL;
        for (; w2v_is_digit(*cursor); cursor++)
            power = power < 100000 ? power * 10 + (*cursor - '0') : power;
        exponent += sign * power;
    }
    double value = exponent <= 0 && exponent >= -22 ? mantissa / w2v_powers_of_ten[-exponent]
                                                    : mantissa * pow(10, (double)exponent);
    *number = (float)(value * (1 - 2 * (int)is_negative));
    return w2v_is_field_end(*cursor) && isfinite(*number) ? cursor : NULL;
}

#endif
