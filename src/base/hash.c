#include "base/hash.h"

#define XXH_INLINE_ALL
#define XXH_NO_INLINE_HINTS 1 /* forced inlining doubles its size */
#include <xxhash.h>

uint64_t hash_bytes(span bytes, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes.data, bytes.size, seed);
}
