/* One HTTP connection: reading a request, and writing its reply. */
#include <stdio.h>

#include "console/private.h"
#include "json/number.h"

enum {
    READ_BYTES = 2048,
    DEADLINE_MS = 15000, /* for a request, its work and its reply together */
};

#define EVERY_REPLYS_FIELDS                                                                        \
    "Cache-Control: no-store\r\n"                                                                  \
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; "           \
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "                     \
    "frame-ancestors 'none'; require-trusted-types-for 'script'\r\n"                               \
    "Cross-Origin-Resource-Policy: same-origin\r\n"                                                \
    "X-Content-Type-Options: nosniff\r\n"

static struct loop *loop_of(const struct visit *visit)
{
    return &visit->console->hub->loop;
}

static void forget_request(struct visit *visit)
{
    struct heap *heap = loop_of(visit)->heap;
    admin_release(visit->console->admin, &visit->call);
    http_head_release(&visit->head, heap);
    heap_free(heap, visit->body);
    visit->body = NULL;
    visit->body_bytes = visit->read_bytes = 0;
}

void visit_close(struct visit *visit)
{
    struct loop *loop = loop_of(visit);
    if (visit->check)
        password_check_cancel(visit->check);
    forget_request(visit);
    loop_cancel(loop, &visit->deadline);
    link_close(loop, &visit->link);
    list_remove(&visit->node);
    visit->console->visit_count--;
    heap_free(loop->heap, visit);
}

static void give_up(struct loop *loop, struct timer *timer)
{
    (void)loop;
    visit_close(OWNER_OF(timer, struct visit, deadline));
}

/* Never frees the visit, so its callers need not ask. */
static void await(struct visit *visit, unsigned events)
{
    if (link_want(loop_of(visit), &visit->link, events) != WEIR_OK)
        loop_after(loop_of(visit), &visit->deadline, 1);
}

static void begin_request(struct visit *visit)
{
    visit->stage = visit->is_last ? LINGERING : READING_HEAD;
    list_append(&visit->console->visits, &visit->node);
    loop_after(loop_of(visit), &visit->deadline, DEADLINE_MS);
}

/* Replying ------------------------------------------------------------------------------------ */

void visit_reply(struct visit *visit, const char *status, const char *type, const char *fields,
                 span content)
{
    size_t size = content.size + (visit->call.text.last ? visit->call.size_bytes : 0);
    snprintf(visit->reply_head, sizeof visit->reply_head,
             "HTTP/1.1 %s\r\nContent-Type: %s; charset=utf-8\r\nContent-Length: %zu\r\n"
             "%s%s%s" EVERY_REPLYS_FIELDS "\r\n",
             status, type, size, fields, visit->is_last ? "Connection: close\r\n" : "",
             span_starts_with(span_of(status), SPAN("401"))
                 ? "WWW-Authenticate: Basic realm=\"Weir\", charset=\"UTF-8\"\r\n"
                 : "");
    visit->unsent[0] = span_of(visit->reply_head);
    visit->unsent[1] = content;
    visit->stage = REPLYING;
    await(visit, WEIR_WRITABLE);
}

void visit_refuse(struct visit *visit, const char *status)
{
    visit->is_last = true;
    visit_reply(visit, status, "text/plain", "", span_of(status));
}

static weir_status write_reply(struct visit *visit)
{
    struct loop *loop = loop_of(visit);
    for (;;) {
        span *part = &visit->unsent[visit->unsent[0].size == 0];
        const struct chunk *chunk = part->size ? NULL : chain_first(&visit->call.text);
        if (!part->size && !chunk)
            break;
        span bytes = chunk ? chunk_bytes(chunk) : *part;
        size_t moved = 0;
        weir_status status = link_write(loop, &visit->link, &bytes, 1, &moved);
        if (status != WEIR_OK)
            return status;
        if (chunk)
            chain_consume(&visit->call.text, loop->heap, moved);
        else
            *part = span_after(*part, moved);
    }
    forget_request(visit);
    begin_request(visit);
    await(visit, WEIR_READABLE);
    return WEIR_OK;
}

/* Reading ------------------------------------------------------------------------------------- */

/* These give NULL, or a refusal. An operator's request may use the heap's reserve if it is small.
 */
static const char *finish_head(struct visit *visit)
{
    span length = http_field(&visit->head, "Content-Length");
    if (http_field(&visit->head, "Transfer-Encoding").data)
        return "411 Length Required";
    uint64_t body_bytes = 0;
    if (json_digits_read(length, 0, &body_bytes) < length.size)
        return "400 Bad Request";
    if (body_bytes > BODY_BYTES_MAX)
        return "413 Content Too Large";
    visit->body_bytes = (size_t)body_bytes;
    visit->is_last = http_field_lists(&visit->head, "Connection", "close");
    visit->stage = READING_BODY;
    visit->body = (visit->body_bytes < READ_BYTES ? heap_alloc_urgent : heap_alloc)(
        loop_of(visit)->heap, HEAP_INPUT, visit->body_bytes + 1);
    return visit->body ? NULL : "503 Out of memory";
}

static const char *take_byte(struct visit *visit, char byte)
{
    struct heap *heap = loop_of(visit)->heap;
    struct http_head *head = &visit->head;
    if (visit->stage == READING_BODY) {
        if (visit->read_bytes == visit->body_bytes)
            return "400 One request at a time";
        visit->body[visit->read_bytes++] = byte;
        return NULL;
    }
    if (!head->bytes && (head->bytes = heap_alloc_urgent(heap, HEAP_INPUT, READ_BYTES)))
        head->capacity = READ_BYTES;
    weir_status status = http_head_add(head, heap, byte);
    if (status == WEIR_AGAIN)
        return NULL;
    if (status == WEIR_OK)
        return finish_head(visit);
    return status == WEIR_NO_MEMORY ? "503 Out of memory" : "400 Bad Request";
}

static weir_status read_request(struct visit *visit)
{
    char bytes[READ_BYTES];
    size_t size = 0;
    weir_status status = link_read(loop_of(visit), &visit->link, bytes, sizeof bytes, &size);
    if (status != WEIR_OK || visit->stage == LINGERING)
        return status;
    const char *refusal = NULL;
    for (size_t i = 0; i < size && !refusal; i++)
        refusal = take_byte(visit, bytes[i]);
    if (refusal) {
        visit_refuse(visit, refusal);
    } else if (visit->stage == READING_BODY && visit->read_bytes == visit->body_bytes) {
        visit->stage = WORKING;
        await(visit, 0);
        request_handle(visit);
    }
    return WEIR_OK;
}

static void serve(struct loop *loop, struct watcher *watcher, unsigned events)
{
    (void)loop;
    struct visit *visit = OWNER_OF(watcher, struct visit, link.watcher);
    weir_status status = events & WEIR_HANGUP ? WEIR_CLOSED : WEIR_OK;
    if (visit->stage != WORKING)
        status = visit->stage == REPLYING ? write_reply(visit) : read_request(visit);
    if (status != WEIR_OK && status != WEIR_AGAIN)
        visit_close(visit);
}

/* A newcomer takes the place of the oldest, so that idle connections cannot shut anybody out. */
struct link *visit_admit(void *context, const struct config_listener *config)
{
    (void)config;
    struct console *console = context;
    if (console->visit_count == VISITS_MAX)
        visit_close(OWNER_OF(console->visits.next, struct visit, node));
    struct visit *visit =
        heap_alloc_urgent(console->hub->loop.heap, HEAP_CONNECTION, sizeof *visit);
    if (!visit)
        return NULL;
    *visit =
        (struct visit){.console = console, .link.watcher.ready = serve, .deadline.expire = give_up};
    console->visit_count++;
    begin_request(visit);
    return &visit->link;
}
