/* URLs: with a scheme, after `www.`, or a well-known kind of host with a path. Each is recognized
 * at its `:`, `.`, `/` or `…`, so its start is found by looking back in the output. */
#include "text/urls.h"

#include <string.h>

#include "text/utf8.h"

enum { SCHEME_BYTES = 12, HOST_BYTES = 64 };

/* A short, lowercase list, so that `node.js/python` and `ASP.NET/C#` are not URLs. */
#define DOMAINS " be cn co com de edu fm fr gl gov info io jp ly me net org ru tv uk "

typedef struct {
    uint8_t *start, *end;
} output;

static bool is_alnum(uint32_t code) { return (code | 32) - 'a' < 26 || code - '0' < 10; }

static size_t measure_last_word(output out, const char *extra_characters, size_t max_length) {
    uint8_t *start = out.end;
    while (start > out.start && (size_t)(out.end - start) < max_length &&
           (is_alnum(start[-1]) || strchr(extra_characters, start[-1])))
        start--;
    return (size_t)(out.end - start);
}

/* Whether the last `length` bytes, at most 6, are a word of `list`, after ORing with `fold`. */
static bool ends_with(output out, size_t length, const char *list, int fold) {
    char word[9] = " ";
    if (length > (size_t)(out.end - out.start)) return false;
    for (size_t i = 0; i < length; i++) word[1 + i] = (char)((out.end - length)[i] | fold);
    word[1 + length] = ' ';
    return strstr(list, word);
}

/* Return how many bytes of a URL precede `cursor`, or 0 if there is none. */
static size_t measure_prefix(output out, const uint8_t *cursor) {
    size_t length = measure_last_word(out, "", 6);
    if (*cursor == '.') return is_alnum(cursor[1]) && ends_with(out, length, " www ", 32) ? 3 : 0;
    if (*cursor == '/') {
        if (!ends_with(out, length, DOMAINS, 0)) return 0;
        size_t host = measure_last_word(out, ".-", HOST_BYTES);
        const uint8_t *domain = out.end - length;
        return host >= length + 2 && domain[-1] == '.' && is_alnum(domain[-2]) ? host : 0;
    }
    bool is_truncated = !strncmp((const char *)cursor, "…", 3); /* as in a truncated tweet */
    if (*cursor != ':')
        return is_truncated && ends_with(out, length, " h ht htt http https ", 0) ? length : 0;
    size_t http = ends_with(out, 5, " https ", 32) ? 5 : ends_with(out, 4, " http ", 32) ? 4 : 0;
    if (http) return cursor[1] == '/' || cursor[1] == 0xE2 ? http : 0;
    if (ends_with(out, 6, " mailto ", 32)) return 6;
    return cursor[1] == '/' && cursor[2] == '/' ? measure_last_word(out, "", SCHEME_BYTES) : 0;
}

/* Return the end of the URL that continues at `cursor`, without trailing punctuation. */
static const uint8_t *find_url_end(const uint8_t *cursor, const uint8_t *text_end) {
    const uint8_t *end = cursor;
    int depth = 0;
    for (uint32_t code, previous = '/'; *cursor > ' '; previous = code) {
        code = w2v_read_utf8(&cursor, text_end);
        depth += (code == '(' || code == '[') - (code == ')' || code == ']');
        bool is_letter = (code >= 0xC0 && code < 0x2000) || (code >= 0x3040 && code < 0xFB00);
        if (is_alnum(code)) end = cursor;
        else if (depth < 0 || (code < 0x80 ? !!strchr("<>\"|`", (int)code) : !is_letter)) break;
        else if (code >= 0xE00 && is_alnum(previous)) break; /* Thai or Chinese prose follows */
        else if (code >= 0x80 || !strchr(".,;:!?'(", (int)code)) end = cursor;
    }
    return end;
}

size_t w2v_strip_urls(const uint8_t *text, size_t length, uint8_t *buffer) {
    static const bool is_trigger[256] = {[':'] = 1, ['.'] = 1, ['/'] = 1, [0xE2] = 1};
    output out = {buffer, buffer};
    for (const uint8_t *cursor = text, *end = text + length; cursor < end;) {
        while (!is_trigger[*cursor] && cursor + 1 < end) *out.end++ = *cursor++;
        size_t prefix = is_trigger[*cursor] && cursor[1] > ' ' ? measure_prefix(out, cursor) : 0;
        out.end -= prefix;
        *out.end++ = prefix ? ' ' : *cursor;
        if (prefix) cursor = *cursor == 0xE2 ? cursor + 3 : find_url_end(cursor + 1, end);
        else cursor++;
    }
    return (size_t)(out.end - buffer);
}
