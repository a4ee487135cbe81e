/* TCP connections that carry MQTT packets, on one epoll set. A turn reads each ready connection
 * once, into a buffer that all share, and writes each connection at most once. */
#ifndef LOAD_WIRE_H
#define LOAD_WIRE_H

#include "base/list.h"
#include "mqtt/packet.h"

struct buffer {
    struct writer bytes;
    size_t capacity;
};

struct wire {
    struct hub *hub;
    struct list link;      /* among the hub's `pending` */
    struct buffer partial; /* the start of a packet */
    struct buffer output;
    size_t sent_bytes; /* of `output` */
    int socket;
    bool is_listener;
    bool is_blocked; /* waiting for room to write */
    bool has_ended;
};

struct hub {
    /* The frame is valid only during the call. */
    void (*on_packet)(struct wire *, const struct frame *);
    /* The hub has finished with the wire, which may now be freed. */
    void (*on_close)(struct wire *);
    void (*on_accept)(struct hub *, int socket);
    uint64_t read_ns;    /* when the packets now being handled were read */
    struct list pending; /* the wires to be written or closed */
    struct buffer input;
    int epoll;
};

void hub_open(struct hub *);
void hub_flush(struct hub *);
/* Writes what is pending, waits (-1: for ever), and handles what has arrived. */
void hub_turn(struct hub *, int timeout_ms);

/* `host` is an IPv4 address. These die on failure. */
void wire_connect(struct wire *, struct hub *, const char *host, unsigned port);
void wire_listen(struct wire *, struct hub *, const char *host, unsigned port);
void wire_adopt(struct wire *, struct hub *, int socket);

void buffer_enlarge(struct buffer *, size_t room);

static inline struct writer *buffer_room(struct buffer *buffer, size_t room)
{
    if (!buffer->bytes.buffer || buffer->capacity - buffer->bytes.size < room)
        buffer_enlarge(buffer, room);
    return &buffer->bytes;
}

static inline void wire_schedule(struct wire *wire)
{
    if (!list_is_linked(&wire->link))
        list_append(&wire->hub->pending, &wire->link);
}

/* A writer with space for `room` more bytes, which the next flush sends. */
static inline struct writer *wire_output(struct wire *wire, size_t room)
{
    wire_schedule(wire);
    return buffer_room(&wire->output, room);
}

/* A successful PUBACK, PUBREC, PUBREL or PUBCOMP is the same four bytes in every version. */
static inline void wire_acknowledge(struct wire *wire, enum packet_type type, uint16_t id)
{
    const char packet[] = {(char)(type << 4 | (type == PACKET_PUBREL ? 2 : 0)), 2, (char)(id >> 8),
                           (char)id};
    write_bytes(wire_output(wire, sizeof packet), (span){packet, sizeof packet});
}

/* Gives a PUBLISH the answer that its QoS asks for, and returns what follows its identifier. */
static inline struct reader wire_take_publish(struct wire *wire, const struct frame *frame)
{
    struct reader body = reader_of(frame->body);
    unsigned qos = frame->flags >> 1 & 3;
    read_sized(&body);
    if (qos)
        wire_acknowledge(wire, qos == 1 ? PACKET_PUBACK : PACKET_PUBREC, read_u16(&body));
    return body;
}

#endif
