/* XXH3, for tables and for the store's checksums. Its values are the same on every machine. */
#ifndef BASE_HASH_H
#define BASE_HASH_H

#include "base/span.h"

uint64_t hash_bytes(span bytes, uint64_t seed);

#endif
