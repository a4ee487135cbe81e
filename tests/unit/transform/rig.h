/* One divert's transform, and a message to put through it. */
#ifndef UNIT_TRANSFORM_RIG_H
#define UNIT_TRANSFORM_RIG_H

#include "transform/transform.h"
#include "unit/config/fixture.h"
#include "weir/transform.h"

/* A configuration of 1MB whose divert, from site/+, has these steps. */
#define STEPS(...)                                                                                 \
    "{\"memory\": \"1MB\", \"diverts\": [{\"name\": \"d\", \"from\": \"site/+\", \"to\": \"up\","  \
    "\"transform\": [" #__VA_ARGS__ "]}]}"

struct rig {
    struct fixture fixture;
    weir_port port;
    const weir_transformer *transformer; /* what the port finds in /etc/weir/p.so */
    struct loop loop;
    struct transform *transform;
    struct arena scratch;
    struct message given; /* all but the payload of the next message */
    struct message result;
    struct transform_note *notes;
    const char *cause;
};

/* Gives transform_create's status; the rig is to be closed either way. */
weir_status rig_open(struct rig *, const char *config, const weir_transformer *);
void rig_close(struct rig *);

/* Applies the transform, checking that only a message that passes is changed. */
enum transform_outcome rig_apply(struct rig *, span payload);
/* Applies and commits. Gives the payload that passed, or "held" or "dead". */
span rig_send(struct rig *, const char *payload);
/* The result's user properties, as name=value; pairs. */
span rig_properties(struct rig *);

static inline uint64_t rig_skipped(const struct rig *rig)
{
    return rig->loop.counters[COUNTER_TRANSFORM_SKIPPED];
}

#endif
