/* Connections that use up a broker's memory: they stop in the middle of large packets, or subscribe
 * to everything and read nothing. */
#ifndef TESTS_SIM_CROWD_H
#define TESTS_SIM_CROWD_H

#include "rig.h"

struct crowd;

struct crowd *crowd_add(struct rig *);
/* Any earlier crowd leaves first. */
void crowd_gather(struct crowd *, const struct instance *);
void crowd_disperse(struct crowd *);

#endif
