/* The receiving side of MQTT's publish flows, for clients and bridges alike. */
#ifndef ROUTE_INBOUND_H
#define ROUTE_INBOUND_H

#include "route/router.h"

enum {
    RECEIVE_MAXIMUM = 4096 /* QoS 2 messages that a peer may leave unreleased */
};

/* Begins a publish: makes a message of the packet, whose topic has been checked. Its bytes are the
 * packet's, the session's and the router's scratch. Gives a reason code, with the fault. */
uint8_t inbound_read(struct router *, const struct identity *, const struct syntax *,
                     const struct publish *, struct message *, struct packet_fault *);
/* Whether a client may publish this, as a reason code. The verdict is set if there is an acl. */
uint8_t inbound_judge(struct router *, const struct message *, struct acl_verdict *,
                      weir_fault *why);
/* The same, with a refusal counted and logged. */
uint8_t inbound_permit(struct router *, const struct message *);

/* Routes the message, unless `reason` refuses it already or it is a repeat, and answers. */
void inbound_publish(struct router *, struct session *, const struct message *, uint16_t id,
                     uint8_t reason);
/* Takes a PUBREL, PUBACK, PUBREC or PUBCOMP. */
void inbound_ack(struct router *, struct session *, const struct frame *, const struct ack *);

#endif
