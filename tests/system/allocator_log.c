/* For LD_PRELOAD, with glibc: writes a line to standard error for each call to the C allocator. */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): these are glibc's own names. */
void *__libc_malloc(size_t);
void *__libc_calloc(size_t, size_t);
void *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

static void *note(void *block)
{
    static const char line[] = "C allocator called\n";
    if (write(STDERR_FILENO, line, sizeof line - 1) < 0)
        abort();
    return block;
}

void *malloc(size_t size)
{
    return note(__libc_malloc(size));
}

void *calloc(size_t nmemb, size_t size)
{
    return note(__libc_calloc(nmemb, size));
}

void *realloc(void *ptr, size_t size)
{
    return note(__libc_realloc(ptr, size));
}

void *memalign(size_t alignment, size_t size)
{
    return note(__libc_memalign(alignment, size));
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return memalign(alignment, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    *memptr = memalign(alignment, size);
    return *memptr ? 0 : ENOMEM;
}
