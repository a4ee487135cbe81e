/* What the commands share: reading a request's arguments, and writing its answer as it is made. */
#ifndef ADMIN_JOB_H
#define ADMIN_JOB_H

#include "admin/admin.h"
#include "admin/commands.h"
#include "base/fault.h"

struct job {
    struct admin *admin;
    struct hub *hub;
    struct admin_call *call;
    span request;
    char *decoded;     /* as long as the request; each argument is decoded at its own offset */
    uint64_t after[2]; /* as the last page gave them to job_put_next; else zeros */
    uint64_t next[2];
    bool has_next;
    uint64_t row;
    size_t effort; /* counts towards the end of a page, like bytes of the answer */
    bool needs_comma;
    bool is_in_string; /* so job_print escapes */
    bool is_starved;
    weir_fault fault;
};

/* A handler writes the members of its answer, or gives the reason for a refusal in the fault. */
#define X(handler, name, arguments, changes, help) weir_status command_##handler(struct job *);
ADMIN_COMMANDS(X)
#undef X

/* Arguments ----------------------------------------------------------------------------------- */

/* The JSON value under a key; empty if there is none. */
span job_value(const struct job *, const char *key);
/* What a string value of the request says. Its `data` is NULL if the value is anything else. */
span job_decode(const struct job *, span value);
span job_argument(const struct job *, const char *key);
/* A decoded argument's bytes may be changed where they lie. */
static inline char *job_bytes(const struct job *job, span argument)
{
    return job->decoded + (argument.data - job->decoded);
}
/* An optional whole number; `*number` is left as it is if there is none. */
weir_status job_number(struct job *, const char *key, uint64_t max, uint64_t *number);

/* The answer ---------------------------------------------------------------------------------- */

/* Adds text that is not JSON, or is the inside of a string. It is cut at 1 KB. */
void job_print(struct job *, const char *format, ...) PRINTF_LIKE(2);

/* Each writes a member; or, with no key, an element. A bracket is '{', '[' or '"'. */
void job_open(struct job *, const char *key, char bracket);
void job_close(struct job *, char bracket);
void job_put_number(struct job *, const char *key, uint64_t);
void job_put_flag(struct job *, const char *key, bool);
/* These give null for NULL. */
void job_put_span(struct job *, const char *key, span);
void job_put_text(struct job *, const char *key, const char *);
/* A canonical name or filter, in the configuration's syntax. */
void job_put_topic(struct job *, const char *key, span);
/* The "messages" and "bytes" of a backlog, which may be NULL. */
void job_put_backlog(struct job *, const struct backlog *);
void job_put_oldest(struct job *, struct backlog *);

bool job_is_page_full(const struct job *);
void job_put_next(struct job *, uint64_t first, uint64_t second);
/* Pages a list by counting: opens the object of its next row, if that belongs in this page. */
bool job_open_row(struct job *);

/* control.c */
void control_open(struct admin *);
void control_close(struct admin *);

#endif
