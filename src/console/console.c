#include "console/private.h"

static bool keep(struct console *console, const char **text)
{
    return !*text || (*text = arena_copy(&console->arena, span_of(*text))) != NULL;
}

weir_status console_create(struct admin *admin, struct console **made, weir_fault *fault)
{
    struct hub *hub = &admin->server->router.hub;
    *made = NULL;
    if (!hub->config.console.listener.url.text)
        return WEIR_OK;
    struct console *console = *made =
        heap_alloc_zeroed(hub->loop.heap, HEAP_CONFIG, sizeof *console);
    if (!console)
        return WEIR_NO_MEMORY;
    console->admin = admin;
    console->hub = hub;
    console->arena = (struct arena){.heap = hub->loop.heap, .use = HEAP_CONFIG};
    list_init(&console->visits);
    struct config_listener *config = &console->config;
    *config = hub->config.console.listener;
    if (!keep(console, &config->url.text) || !keep(console, &config->url.host) ||
        !keep(console, &config->tls.cert) || !keep(console, &config->tls.key))
        return WEIR_NO_MEMORY;
    return listener_create(&hub->loop, config, visit_admit, console, &console->listener, fault);
}

weir_status console_open(struct console *console, weir_fault *fault)
{
    return console ? listener_open(console->listener, fault) : WEIR_OK;
}

static bool is_same(const char *a, const char *b)
{
    return span_is(span_of(a), b);
}

bool console_is_unchanged(const struct config *old, const struct config *config)
{
    const struct config_listener *a = &old->console.listener;
    const struct config_listener *b = &config->console.listener;
    return is_same(a->url.text, b->url.text) && is_same(a->tls.cert, b->tls.cert) &&
           is_same(a->tls.key, b->tls.key);
}

void console_forget_logins(struct console *console)
{
    if (!console)
        return;
    memset(console->proofs, 0, sizeof console->proofs);
    LIST_EACH (node, &console->visits) {
        struct visit *visit = OWNER_OF(node, struct visit, node);
        if (!visit->check)
            continue;
        password_check_cancel(visit->check);
        visit->check = NULL;
        visit_refuse(visit, "503 Reloaded; try again");
    }
}

void console_stop(struct console *console)
{
    if (!console || !console->listener)
        return;
    listener_shut(console->listener);
    LIST_EACH (node, &console->visits)
        visit_close(OWNER_OF(node, struct visit, node));
}

void console_destroy(struct console *console)
{
    if (!console)
        return;
    console_stop(console);
    listener_destroy(console->listener);
    arena_release(&console->arena);
    heap_free(console->hub->loop.heap, console);
}
