/* Makes untrusted text harmless, whatever the locale. */
#include "agent/common/text.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "agent/common/error.h"

/* The length of the UTF-8 sequence here, or 0 if it is not a valid one. */
static size_t decode(const unsigned char *bytes, uint32_t *code) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = bytes[0];
    if (*code < 0x80)
        return 1;
    if (*code < 0xc0 || *code >= 0xf8)
        return 0;
    size_t length = *code < 0xe0 ? 2 : *code < 0xf0 ? 3 : 4;
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

static bool is_control(uint32_t code) {
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

size_t text_next(const char *text, uint32_t *code) {
    size_t length = decode((const unsigned char *)text, code);
    if (length == 0 || is_control(*code))
        *code = '?';
    return length ? length : 1;
}

char *text_make_safe(char *text) {
    char *to = text;
    for (const char *from = text; *from;) {
        uint32_t code;
        size_t length = text_next(from, &code);
        if (code == '?') {
            *to++ = strchr("\t\n\r", *from) ? ' ' : '?';
            from += length;
        } else {
            while (length--)
                *to++ = *from++;
        }
    }
    *to = '\0';
    return text;
}

char *text_copy_safe(char *to, size_t size, const char *from) {
    snprintf(to, size, "%.*s", (int)size - 1, from ? from : "");
    return text_make_safe(to);
}

void text_write_json(FILE *out, const char *text) {
    char *safe = text_make_safe(checked(strdup(text)));
    fputc('"', out);
    for (const char *at = safe; *at; at++) {
        if (*at == '"' || *at == '\\')
            fputc('\\', out);
        fputc(*at, out);
    }
    fputc('"', out);
    free(safe);
}
