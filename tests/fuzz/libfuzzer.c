/* libFuzzer's entry points. An input is a row of parts, as in fuzz.h, and is mutated by the part:
 * a step of a script is mostly worth something only when it is whole. */
#include <stdlib.h>

#include "fuzz.h"

enum {
    PARTS_MOVED_MAX = 4
};

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t size_max);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t size_max, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t size_max, unsigned seed);

static fuzz_target *target;

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    (void)count;
    (void)arguments;
    const char *name = getenv("WEIR_FUZZ_TARGET"); /* libFuzzer's own children inherit it */
    target = fuzz_find(name ? name : "$WEIR_FUZZ_TARGET");
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    target((span){(const char *)data, size});
    return 0;
}

static size_t draw(unsigned *seed, size_t bound)
{
    return (size_t)rand_r(seed) % bound;
}

/* Some parts that follow one another, each with its "~~". At the very end, there are none. */
static span pick_parts(span input, size_t count, unsigned *seed)
{
    size_t total = 0;
    for (span rest = input; rest.size > 0; total++)
        fuzz_take_part(&rest);
    for (size_t passed = draw(seed, total + 1); passed > 0; passed--)
        fuzz_take_part(&input);
    span rest = input;
    while (count-- > 0)
        fuzz_take_part(&rest);
    return (span){input.data, input.size - rest.size};
}

/* Puts `with` in the place of `old`, which lies in `input`, if there is room. Returns the size. */
static size_t replace(span input, size_t size_max, span old, span with)
{
    size_t size = input.size - old.size + with.size;
    if (size > size_max)
        return input.size;
    char *at = (char *)old.data;
    memmove(at + with.size, at + old.size, (size_t)(input.data + input.size - at) - old.size);
    span_copy(at, with);
    return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t size_max, unsigned seed)
{
    static uint8_t copy[UINT16_MAX];
    span input = {(const char *)data, size};
    size_t choice = draw(&seed, 8);
    span old = pick_parts(input, choice < 2 ? 1 + draw(&seed, PARTS_MOVED_MAX) : 1, &seed);
    if (choice == 0)
        return replace(input, size_max, old, SPAN(""));
    if (choice == 7 || old.size == 0 || size > MIN(size_max, sizeof copy))
        return LLVMFuzzerMutate(data, size, size_max);
    span_copy((char *)copy, old);
    if (choice == 1)
        return replace(input, size_max, pick_parts(input, 0, &seed),
                       (span){(char *)copy, old.size});
    span part = fuzz_take_part(&old);
    size_t room = MIN(size_max - size + part.size, sizeof copy);
    size_t new_size = room > 0 ? LLVMFuzzerMutate(copy, part.size, room) : 0;
    return replace(input, size_max, part, (span){(char *)copy, new_size});
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t size_max, unsigned seed)
{
    span input = {memcpy(out, data, MIN(size, size_max)), MIN(size, size_max)};
    span old = pick_parts(input, draw(&seed, 2), &seed);
    span with = pick_parts((span){(const char *)other, other_size},
                           1 + draw(&seed, (size_t)PARTS_MOVED_MAX * 2), &seed);
    return replace(input, size_max, old, with);
}
