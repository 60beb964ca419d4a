/* Float formatting that produces the same digits as printf, many times faster. */
#include "core/parse_numbers.h"
#include "core/write_digits.h"
#include "formats/vector_rows.h"

static const double ROUNDING_BIAS = 0x1p52; /* doubles of at least this value are integers */

static inline double round_to_even(double value) { return value + ROUNDING_BIAS - ROUNDING_BIAS; }

/* Write units / 10^decimals. `trim` omits the fraction's trailing zeros. */
static inline char *write_decimal(char *out, bool is_negative, double units, int decimals,
                                  bool trim) {
    double scale = w2v_powers_of_ten[decimals];
    int64_t integer = (int64_t)(units / scale);
    *out = '-';
    out = w2v_write_integer(out + is_negative, (uint64_t)integer);
    uint64_t fraction = (uint64_t)(int64_t)(units - (double)integer * scale) *
                        (uint64_t)(int64_t)w2v_powers_of_ten[16 - decimals];
    uint64_t high = w2v_split_digits((uint32_t)(fraction / 100000000));
    uint64_t low = w2v_split_digits((uint32_t)(fraction % 100000000));
    if (trim)
        decimals = low ? 16 - __builtin_clzll(low) / 8 : high ? 8 - __builtin_clzll(high) / 8 : 0;
    uint64_t text[2] = {high | w2v_load64("00000000"), low | w2v_load64("00000000")};
    *out = '.';
    memcpy(out + 1, text, sizeof text);
    return out + decimals + (decimals > 0);
}

/* Format like "%.*f". A float times 10^12 is exact in a double, so rounding matches printf. */
static inline char *write_fixed(char *out, float value, int decimals) {
    double units = fabs((double)value) * w2v_powers_of_ten[decimals];
    if (!(units < ROUNDING_BIAS)) return w2v_write_printf(out, 'f', decimals, (double)value);
    return write_decimal(out, signbit(value) != 0, round_to_even(units), decimals, false);
}

/* Fast path of write_decimal with `trim`: value below 1, at most 9 digits, 8 to 15 decimals. */
static inline char *write_fraction(char *out, bool is_negative, uint32_t units, int decimals) {
    uint64_t low = w2v_split_digits(units % 100000000), text = low | w2v_load64("00000000");
    *out = '-';
    out += is_negative;
    char *end = out + 2 + decimals;
    memcpy(out, "00000000", 8);
    end[-9] = (char)('0' + units / 100000000);
    memcpy(end - 8, &text, sizeof text);
    out[1] = '.';
    return end - (low ? __builtin_clzll(low) / 8 : 8);
}

static inline double decode_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Any number between the midpoints to the adjacent floats parses as `value`. Choose `decimals` so
 * that this interval is 1 to 10 units wide. It then contains the nearest unit, and if it contains a
 * multiple of ten, that multiple is the shortest representation. */
static inline char *write_shortest(char *out, float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits &= INT32_MAX;
    double magnitude = decode_float(bits);
    if (magnitude == 0) return write_fixed(out, value, 0);
    if (!(magnitude >= 1e-6 && magnitude < 1e5))
        return w2v_write_printf(out, 'g', 9, (double)value);
    int fraction_bits = 150 - (int)((bits - 1) >> 23);
    int decimals = (fraction_bits * 1233 >> 12) + 1; /* 1233 / 4096 is log10(2) */
    double scale = w2v_powers_of_ten[decimals];
    double low = (magnitude + decode_float(bits - 1)) * scale;
    double high = (magnitude + decode_float(bits + 1)) * scale;
    double tens = 10 * round_to_even(magnitude * w2v_powers_of_ten[decimals - 1]);
    int64_t units = (int64_t)round_to_even(magnitude * scale);
    int64_t has_tens = (2 * tens > low) & (2 * tens < high);
    units += -has_tens & ((int64_t)tens - units); /* branchless: has_tens is unpredictable */
    if (magnitude < 1) return write_fraction(out, signbit(value) != 0, (uint32_t)units, decimals);
    return write_decimal(out, signbit(value) != 0, (double)units, decimals, true);
}

size_t w2v_format_vectors(const char *words, const float *matrix, size_t row_count, size_t stride,
                          size_t dim, w2v_row_format format, char *out) {
    char *end = out;
    for (const float *row = matrix; row_count--; row += stride) {
        if (words) {
            while (*words != '\n') *end++ = *words++;
            words++;
            *end++ = ' ';
        }
        if (format.decimals == W2V_BINARY) {
            memcpy(end, row, dim * sizeof *row);
            end += dim * sizeof *row;
        } else {
            for (size_t i = 0; i < dim; i++) {
                end = format.decimals == W2V_SHORTEST ? write_shortest(end, row[i])
                                                      : write_fixed(end, row[i], format.decimals);
                *end++ = format.separator;
            }
            end -= !format.ends_with_separator;
        }
        *end++ = '\n';
    }
    return (size_t)(end - out);
}
