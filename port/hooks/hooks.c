#include "hooks/hooks.h"

#include <wolfssl/options.h>

#include <cJSON.h>
#include <pthread.h>
#include <stdlib.h>
#include <wolfssl/ssl.h>
#include <wolfssl/wolfcrypt/ecc.h>

/* For each thread, so that a lane never reaches the loop's heap and brokers can run side by side.
 */
static _Thread_local struct {
    weir_port *port;
    weir_allocator *allocator;
    bool is_used_by_wolfssl;
} lent;

static void *resize(void *block, size_t size)
{
    size = size ? size : 1;
    return lent.allocator ? lent.allocator->resize(lent.allocator, block, size)
                          : realloc(block, size);
}

static void *allocate(size_t size)
{
    return resize(NULL, size);
}

static void release(void *block)
{
    if (lent.allocator)
        lent.allocator->resize(lent.allocator, block, 0);
    else
        free(block);
}

static void *allocate_for_wolfssl(size_t size)
{
    lent.is_used_by_wolfssl = true;
    return allocate(size);
}

static time_t read_date(time_t *copy)
{
    time_t now = lent.allocator ? (time_t)(lent.port->wall_ms(lent.port) / 1000) : time(NULL);
    if (copy)
        *copy = now;
    return now;
}

/* None of this initialises wolfSSL, which costs resident memory: TLS does, on first use. */
static void install(void)
{
    cJSON_InitHooks(&(cJSON_Hooks){allocate, release});
    wolfSSL_SetAllocators(allocate_for_wolfssl, release, resize);
    wc_SetTimeCb(read_date);
}

static void empty_wolfssl_caches(void)
{
#ifdef FP_ECC
    wc_ecc_fp_free();
#endif
#ifdef OPENSSL_EXTRA
    wolfSSL_ERR_clear_error();
#endif
}

void hooks_lend(weir_port *port, weir_allocator *allocator)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install);
    if (lent.is_used_by_wolfssl && allocator != lent.allocator) {
        empty_wolfssl_caches();
        lent.is_used_by_wolfssl = false;
    }
    lent.port = port;
    lent.allocator = allocator;
}
