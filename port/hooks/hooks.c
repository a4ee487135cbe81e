#include "hooks/hooks.h"

#include <wolfssl/options.h>

#include <cJSON.h>
#include <pthread.h>
#include <stdlib.h>
#include <wolfssl/ssl.h>
#include <wolfssl/wolfcrypt/cryptocb.h>
#include <wolfssl/wolfcrypt/ecc.h>

/* One for each thread, so that no lane reaches the loop's heap and brokers can run side by side. */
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

/* Built with FP_ECC, as Debian's is, wolfSSL keeps 826 KB for each curve point that it meets. */
static void forget_curve_points(void)
{
#ifdef FP_ECC
    wc_ecc_fp_free();
#endif
}

/* Sees each operation before wolfSSL performs it. No operation needs more than two curve points,
 * so forgetting them here bounds the cache, whatever the peer sends. */
static int oversee(int device, wc_CryptoInfo *operation, void *context)
{
    (void)device;
    (void)context;
    if (operation->algo_type == WC_ALGO_TYPE_PK)
        forget_curve_points();
    if (operation->algo_type != WC_ALGO_TYPE_SEED || !lent.allocator)
        return CRYPTOCB_UNAVAILABLE;
    lent.port->random(lent.port, operation->seed.seed, operation->seed.sz);
    return 0;
}

static void hook_cjson(void)
{
    cJSON_InitHooks(&(cJSON_Hooks){allocate, release});
}

static void withdraw(void)
{
    hooks_lend(NULL, NULL);
}

/* What wolfSSL_Init allocates outlives any broker, so it comes from the C allocator. If it fails,
 * wolfSSL tries again, and reports it, when asked for a context. */
static void hook_wolfssl(void)
{
    lent.allocator = NULL;
    wolfSSL_SetAllocators(allocate_for_wolfssl, release, resize);
    wolfSSL_Init();
    atexit(withdraw); /* runs before wolfSSL's own clean-up, which must not free into a region */
    wc_SetTimeCb(read_date);
    wc_CryptoCb_RegisterDevice(WEIR_CRYPTO_DEVICE, oversee, NULL);
}

void hooks_lend(weir_port *port, weir_allocator *allocator)
{
    static pthread_once_t cjson_once = PTHREAD_ONCE_INIT;
    static pthread_once_t wolfssl_once = PTHREAD_ONCE_INIT;
    if (lent.is_used_by_wolfssl) {
        forget_curve_points();
#ifdef OPENSSL_EXTRA
        wolfSSL_ERR_clear_error();
#endif
        lent.is_used_by_wolfssl = false;
    }
    pthread_once(&cjson_once, hook_cjson);
    if (WEIR_TLS && port && port->uses_tls) /* only then, for it makes 400 KB resident */
        pthread_once(&wolfssl_once, hook_wolfssl);
    lent.port = port;
    lent.allocator = allocator;
}
