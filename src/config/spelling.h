/* Guessing which known word a misspelt one was meant to be. */
#ifndef CONFIG_SPELLING_H
#define CONFIG_SPELLING_H

#include "base/span.h"

/* Set `word`; leave the rest zero. */
struct spelling {
    span word;
    size_t distance;
    char hint[96]; /* empty, or "; did you mean ...?" with the nearest that has been offered */
};

void spelling_offer(struct spelling *, const char *known);

#endif
