/* Locale-independent decimal formatting. */
#ifndef W2V_WRITE_DIGITS_H
#define W2V_WRITE_DIGITS_H

#include <stdint.h>
#include <stdio.h>

/* Return the eight decimal digits of `value` < 10^8, one per byte, most significant in the lowest
 * byte. Each step splits all digit groups with one multiplication. */
static inline uint64_t w2v_split_digits(uint32_t value) {
    uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
    uint64_t hundreds = fours * 5243 >> 19 & UINT64_C(0x0000007F0000007F);
    uint64_t pairs = hundreds | (fours - 100 * hundreds) << 16;
    uint64_t tens = pairs * 103 >> 10 & UINT64_C(0x000F000F000F000F);
    return tens | (pairs - 10 * tens) << 8;
}

static inline char *w2v_write_integer(char *out, uint64_t value) {
    char *end = out + 1;
    for (uint64_t rest = value; rest >= 10; rest /= 10) end++;
    for (char *digit = end; digit > out; value /= 10) *--digit = (char)('0' + value % 10);
    return end;
}

/* Format like "%.*f" (`style` 'f') or "%.*g" in the C locale. After setlocale, printf may emit
 * another, possibly multibyte, decimal separator, which is replaced by '.'. */
static inline char *w2v_write_printf(char *out, char style, int precision, double value) {
    char text[64];
    snprintf(text, sizeof text, style == 'f' ? "%.*f" : "%.*g", precision, value);
    for (const char *c = text; *c; c++) {
        if ((*c >= '0' && *c <= '9') || (*c >= 'a' && *c <= 'z') || *c == '-' || *c == '+')
            *out++ = *c;
        else if (out[-1] != '.')
            *out++ = '.';
    }
    return out;
}

#endif
