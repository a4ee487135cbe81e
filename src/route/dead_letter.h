/* Sending a dead letter back to where it came from.
 *
 * That place is in the note that the store keeps beside it, which no client can set: $queue/NAME
 * for one application set, or else the name of a divert. Nobody who had the message the first time
 * gets it again, and a divert's goes through that divert's transform.
 */
#ifndef ROUTE_DEAD_LETTER_H
#define ROUTE_DEAD_LETTER_H

#include "route/router.h"

/* Takes one that has just been read from the backlog. On failure it stays there. */
weir_status dead_letter_replay(struct router *, struct backlog *, const struct stored *,
                               weir_fault *);

#endif
