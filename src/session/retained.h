/* Retained messages. Memory holds a tree of their topics; the messages themselves are in the log.
 */
#ifndef SESSION_RETAINED_H
#define SESSION_RETAINED_H

#include "session/subscription.h"

struct retained;

/* Makes sure that retained_append cannot fail. `*retained` is NULL if nothing would change. */
weir_status retained_prepare(struct hub *, const struct message *, struct retained **);
size_t retained_record_bytes(const struct message *);
/* Within a group that the store has admitted. */
void retained_append(struct hub *, struct retained *, const struct message *, bool is_last);
/* Follows every retained_prepare that gave one, whether or not it was appended. */
void retained_conclude(struct hub *, struct retained *);

/* Sets one of the broker's own, such as a bridge's state, which is never stored. */
weir_status retained_set_own(struct hub *, span topic, span payload);
bool retained_is_own(const struct hub *, span topic);

weir_status retained_replay(struct hub *, const struct record *);
void retained_free_all(struct hub *);

/* Has the matching ones sent to a new subscription, as it has room, once `commit` is made. */
bool retained_request(struct hub *, struct subscription *, span filter, uint64_t commit);
void retained_cancel(struct hub *, const struct subscription *);
/* A subscription that replaces another is owed what that one still was [MQTT-3.8.4-4]. */
void retained_hand_over(struct subscription *from, struct subscription *to);
weir_status retained_pump(struct hub *, struct session *, size_t *steps);

#endif
