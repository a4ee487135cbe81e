/* The console: a web page, the commands of admin/commands.h at /api, and /metrics, over HTTP/1.1.
 * docs/console.md says who may do what. It uses a bounded amount of memory, and none until asked.
 */
#ifndef CONSOLE_CONSOLE_H
#define CONSOLE_CONSOLE_H

#include "admin/admin.h"

struct console;

/* Loads any certificate, but opens no socket. With no "console" in the hub's configuration, the
 * result is NULL, which all of these take. It is to be destroyed even after a failure. */
weir_status console_create(struct admin *, struct console **, weir_fault *);
weir_status console_open(struct console *, weir_fault *);
/* Whether two configurations agree on what only a start reads: its URL and its certificate. */
bool console_is_unchanged(const struct config *old, const struct config *);
/* Call after a reload: each password has to be checked again. */
void console_forget_logins(struct console *);
/* Closes its socket and its connections. */
void console_stop(struct console *);
void console_destroy(struct console *);

#endif
