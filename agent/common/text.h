/* Text that came from a watched program or a history must stay text. */
#ifndef ISOGC_AGENT_COMMON_TEXT_H
#define ISOGC_AGENT_COMMON_TEXT_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* In place: tabs and line breaks become spaces; other control characters, direction overrides and
 * bytes that are not UTF-8 become '?'. Returns its argument. */
char *text_make_safe(char *text);

/* The first character, or '?' for one that is not safe. Returns how many bytes it takes up. */
size_t text_next(const char *text, uint32_t *code);

/* Copies as much as fits, then makes it safe. NULL counts as empty. Returns `to`. */
char *text_copy_safe(char *to, size_t size, const char *from);

/* Writes the text as a quoted JSON string, made safe. */
void text_write_json(FILE *out, const char *text);

#endif
