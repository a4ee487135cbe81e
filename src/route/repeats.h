/* The two marks that bridges put on messages, and what a receiver makes of them.
 *
 * weir-id is CLIENT:EPOCH:SEQUENCE. For each bridge that sends it, the latest runs of them are
 * stored, so a repeat is known exactly or, once it is older than the window, taken as new.
 * weir-via names each gateway whose bridges a message has crossed.
 */
#ifndef ROUTE_REPEATS_H
#define ROUTE_REPEATS_H

#include "session/hub.h"

#define PROPERTY_WEIR_ID SPAN("weir-id")
#define PROPERTY_WEIR_VIA SPAN("weir-via")

enum {
    GATEWAY_ID_BYTES = 12,
    SEEN_RECORD_BYTES_MAX = 1 + 4 * 10,
};

struct repeats {
    struct hub *hub;
    struct sorted senders;
    struct list by_use; /* the least recently heard first */
    struct entry identity;
    char gateway_id[GATEWAY_ID_BYTES + 1];
};

struct message_id {
    struct sender *sender;
    uint64_t epoch;
    uint64_t sequence;
};

void repeats_init(struct repeats *, struct hub *);
/* After replay. */
void repeats_start(struct repeats *);
void repeats_release(struct repeats *);
/* Takes RECORD_SEEN and RECORD_IDENTITY. */
weir_status repeats_replay(struct repeats *, const struct record *);

/* Puts both marks on a message that a bridge is sending. */
bool repeats_mark(const struct repeats *, struct message *, span client_id, uint64_t epoch,
                  uint64_t sequence, struct arena *);
/* How often a message has crossed this gateway's bridges. */
unsigned repeats_count_visits(const struct repeats *, const struct message *);

/* WEIR_NOT_FOUND unless the message has a weir-id that names its own publisher; WEIR_IN_USE for a
 * repeat. After WEIR_OK, store the record with the message and call repeats_note. */
weir_status repeats_check(struct repeats *, const struct message *, struct message_id *);
void repeats_write(struct writer *, const struct message_id *);
void repeats_note(const struct message_id *);

#endif
