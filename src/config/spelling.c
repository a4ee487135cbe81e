#include "config/spelling.h"

#include <stdio.h>

enum {
    WORD_BYTES_MAX = 64
};

/* Levenshtein's, ignoring case. */
static size_t edit_distance(span a, span b)
{
    size_t row[WORD_BYTES_MAX + 1];
    for (size_t j = 0; j <= b.size; j++)
        row[j] = j;
    for (size_t i = 0; i < a.size; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b.size; j++) {
            size_t replaced = diagonal + ((a.data[i] | 0x20) != (b.data[j] | 0x20));
            diagonal = row[j + 1];
            row[j + 1] = MIN(replaced, MIN(row[j], diagonal) + 1);
        }
    }
    return row[b.size];
}

void spelling_offer(struct spelling *spelling, const char *known)
{
    span word = spelling->word;
    span offer = span_of(known);
    if (MAX(word.size, offer.size) > WORD_BYTES_MAX)
        return;
    size_t distance = edit_distance(word, offer);
    size_t shorter = MIN(word.size, offer.size);
    bool is_near = distance <= MIN(shorter / 2, 2 + shorter / 10) ||
                   (shorter >= 3 && memcmp(word.data, offer.data, shorter) == 0);
    if (!is_near || (*spelling->hint && distance >= spelling->distance))
        return;
    spelling->distance = distance;
    snprintf(spelling->hint, sizeof spelling->hint, "; did you mean \"%s\"?", known);
}
