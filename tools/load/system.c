#include "system.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

void die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s: ", program_invocation_short_name);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(EXIT_CANNOT_RUN);
}

int must(int result, const char *what)
{
    if (result < 0)
        die("%s: %s", what, strerror(errno));
    return result;
}

uint64_t clock_ns(clockid_t clock)
{
    struct timespec time;
    must(clock_gettime(clock, &time), "cannot read a clock");
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

void *grow(void *block, size_t old_size, size_t size)
{
    char *larger = realloc(block, MAX(size, 1));
    if (!larger)
        die("out of memory");
    memset(larger + old_size, 0, size - old_size);
    return larger;
}

void allow_many_sockets(void)
{
    struct rlimit limit;
    must(getrlimit(RLIMIT_NOFILE, &limit), "getrlimit");
    limit.rlim_cur = limit.rlim_max;
    must(setrlimit(RLIMIT_NOFILE, &limit), "setrlimit");
}
