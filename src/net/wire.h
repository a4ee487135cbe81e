/* The socket under a link's layers. It reads ahead, so that small headers cost no system call, and
 * it never refuses output, so that no layer has a half-sent record or frame to remember. When idle
 * it owns no buffer. */
#ifndef NET_WIRE_H
#define NET_WIRE_H

#include "net/layers.h"

/* Begins a piece of work: sends what is waiting, and allows a few more reads of the socket. */
void wire_begin(struct layers *);
/* Gives the next byte without consuming it. */
weir_status wire_peek(struct layers *, uint8_t *byte);
weir_status wire_receive(struct layers *, void *to, size_t size, size_t *moved);
/* A failure to send is kept in `send_failure`, for what the peer has sent may still be read. */
void wire_send(struct layers *, span bytes);

#endif
