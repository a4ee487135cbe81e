#include "reference.h"

#include "support/suite.h"
#include "topic/syntax.h"

struct path path_of(const char *text)
{
    struct path path = {""};
    for (size_t i = 0; text[i]; i++)
        path.text[i] = (char)(text[i] == '~' ? TOPIC_SOME_LEVELS : text[i]);
    return path;
}

static struct path random_path(uint64_t *seed, unsigned levels_max, bool is_filter)
{
    static const char *const levels[] = {"a", "a", "b", "$s", "", "abcdefghi", "+", "+", "~", "#"};
    struct path path = {""};
    while (!path.text[0]) {
        char *end = path.text;
        for (uint64_t left = 1 + suite_random(seed, levels_max); left--;) {
            uint64_t choices = !is_filter ? 6 : left ? 9 : 10;
            end = stpcpy(stpcpy(end, levels[suite_random(seed, choices)]), left ? "/" : "");
        }
    }
    return path_of(path.text);
}

struct path random_name(uint64_t *seed, unsigned levels_max)
{
    return random_path(seed, levels_max, false);
}

struct path random_filter(uint64_t *seed, unsigned levels_max)
{
    return random_path(seed, levels_max, true);
}

static const char *after_level(const char *path)
{
    const char *separator = strchr(path, '/');
    return separator ? separator + 1 : NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): it is meant to differ from the real one
static bool rest_matches(const char *filter, const char *name)
{
    if (!filter || *filter == '#')
        return filter || !name;
    if (!name)
        return false;
    if (*filter == TOPIC_SOME_LEVELS && rest_matches(filter, after_level(name)))
        return true;
    size_t size = strcspn(filter, "/");
    return (*filter == '+' || *filter == TOPIC_SOME_LEVELS ||
            (size == strcspn(name, "/") && memcmp(filter, name, size) == 0)) &&
           rest_matches(after_level(filter), after_level(name));
}

bool reference_matches(const char *filter, const char *name)
{
    return (*name != '$' || *filter == '$') && rest_matches(filter, name);
}
