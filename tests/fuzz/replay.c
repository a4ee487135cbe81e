/* Where there is no libFuzzer, "weir-fuzz TARGET CORPUS" replays a corpus, which has an input on
 * each line, with %XX for a byte. */
#include <stdio.h>
#include <stdlib.h>

#include "fuzz.h"
#include "json/number.h"

static span unescape(char *line)
{
    size_t size = 0;
    for (const char *at = line; *at && *at != '\n'; at++) {
        char byte = *at;
        if (byte == '%' && at[1] && at[2]) {
            byte = (char)(json_digit_value(at[1]) << 4 | json_digit_value(at[2]));
            at += 2;
        }
        line[size++] = byte;
    }
    return (span){line, size};
}

int main(int argc, char **argv)
{
    FUZZ_CHECK(argc == 3, "usage: weir-fuzz TARGET CORPUS");
    fuzz_target *target = fuzz_find(argv[1]);
    FILE *corpus = fopen(argv[2], "r");
    FUZZ_CHECK(corpus, argv[2]);
    char *line = NULL;
    size_t count = 0;
    for (size_t capacity = 0; getline(&line, &capacity, corpus) > 0;) {
        fprintf(stderr, "%s:%zu\n", argv[2], ++count);
        target(unescape(line));
    }
    free(line);
    fclose(corpus);
    return count == 0;
}
