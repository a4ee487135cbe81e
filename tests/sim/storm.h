/* Traffic and faults, drawn from the seed. Each run has its own few kinds of fault, which finds
 * more than always having all of them. */
#ifndef TESTS_SIM_STORM_H
#define TESTS_SIM_STORM_H

#include "site.h"

struct storm;

struct storm *storm_create(struct site *, bool has_only_power_cuts);
/* Some messages, a fault while they are on their way, and a pause. */
void storm_step(struct storm *);
/* Ends every fault, and brings everyone back. */
void storm_end(struct storm *);

#endif
