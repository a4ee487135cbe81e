/* UTF-8, strictly: no overlong forms, no surrogates, nothing past U+10FFFF. */
#ifndef BASE_UTF8_H
#define BASE_UTF8_H

#include "base/span.h"

/* Decodes the first character of non-empty text. Returns its size, or 0 if it is ill-formed. */
size_t utf8_decode(span text, uint32_t *code);
/* Whether all of it is well-formed and none of it is NUL, as MQTT asks [MQTT-1.5.4-1, -2]. */
bool utf8_is_text(span text);
/* The size of the longest prefix that utf8_is_text accepts. */
size_t utf8_text_size(span text);

#endif
