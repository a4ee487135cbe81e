#include "topic/level.h"

span level_until(span text, size_t place, char separator)
{
    for (size_t at = place; at < text.size; at += 8) {
        uint64_t found = word_find(word_at(text, at), separator);
        if (found)
            return (span){text.data + place, at - place + (size_t)__builtin_ctzll(found) / 8};
    }
    return span_after(text, place);
}

span level_next(span path, size_t *place)
{
    span level = level_until(path, *place, '/');
    *place += level.size + 1;
    return level;
}
