/* What the console's files share. */
#ifndef CONSOLE_PRIVATE_H
#define CONSOLE_PRIVATE_H

#include "console/console.h"
#include "net/http.h"

enum {
    VISITS_MAX = 8,
    BODY_BYTES_MAX = 16 * 1024,
    REPLY_HEAD_BYTES = 640,
    PROOFS_MAX = 8,
};

struct console {
    struct admin *admin;
    struct hub *hub;
    struct arena arena;
    struct config_listener config; /* a copy, which outlives reloads */
    struct listener *listener;
    struct list visits; /* the longest unanswered first */
    size_t visit_count;
    /* Digests of credentials that were right, so that a page that polls costs one slow hash. */
    uint8_t proofs[PROOFS_MAX][PASSWORD_DIGEST_BYTES];
};

/* One connection, which carries one request at a time. */
struct visit {
    struct list node;
    struct console *console;
    struct link link;
    struct timer deadline;
    enum {
        READING_HEAD,
        READING_BODY,
        WORKING,
        REPLYING,
        LINGERING, /* until the peer closes, so that no reset overtakes a refusal */
    } stage;
    bool is_last;

    struct http_head head;
    char *body;
    size_t body_bytes;
    size_t read_bytes;
    struct password_check *check;
    bool names_administrator;
    uint8_t proof[PASSWORD_DIGEST_BYTES];
    struct admin_call call;

    span unsent[2]; /* the reply's head and its body, which `call.text` may continue */
    char reply_head[REPLY_HEAD_BYTES];
};

/* visit.c */
listener_admit visit_admit;
void visit_close(struct visit *);
/* `fields` are whole lines. The body is `content`, which must last, and then `call.text`. */
void visit_reply(struct visit *, const char *status, const char *type, const char *fields,
                 span content);
/* `status` is also the body; it may be more specific than HTTP's usual words. */
void visit_refuse(struct visit *, const char *status);

/* request.c. Leads to a reply, at once or later. */
void request_handle(struct visit *);

/* page.c, which the build makes from page/. Each is compressed with gzip. */
extern const span console_page_html;
extern const span console_page_css;
extern const span console_page_js;

#endif
