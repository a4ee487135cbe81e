/* weir-floor: the least that a broker could do, and so the kernel's share of a benchmark. It
 * frames and acknowledges packets, and copies each PUBLISH as it is to whoever has subscribed to
 * anything. It checks, matches and keeps nothing, and has no limit on what it buffers. */
#include <stdio.h>
#include <stdlib.h>

#include "system.h"
#include "wire.h"

enum {
    REPLY_MAX = 16
};

struct relay {
    struct hub hub;
    struct list subscribers;
};

struct peer {
    struct wire wire;
    struct list link;
    uint8_t version;
};

static void copy_to_subscribers(struct relay *relay, const struct frame *frame)
{
    span packet = {frame->body.data - frame->header_size, frame->header_size + frame->body.size};
    LIST_EACH (link, &relay->subscribers)
        write_bytes(wire_output(&OWNER_OF(link, struct peer, link)->wire, packet.size), packet);
}

static void welcome(struct peer *peer, const struct frame *frame)
{
    struct reader body = reader_of(frame->body);
    read_sized(&body);
    peer->version = read_u8(&body);
    connack_write(wire_output(&peer->wire, REPLY_MAX), peer->version, &(struct connack){0});
}

/* Grants one filter the QoS that it asks for, which is the packet's last byte. */
static void subscribe(struct relay *relay, struct peer *peer, const struct frame *frame)
{
    struct reader body = reader_of(frame->body);
    struct listing granted = {.id = read_u16(&body)};
    read_bytes(&body, body.left - 1);
    granted.items = read_rest(&body);
    listing_write(wire_output(&peer->wire, REPLY_MAX), peer->version, PACKET_SUBACK, &granted);
    list_append(&relay->subscribers, &peer->link);
}

static void on_packet(struct wire *wire, const struct frame *frame)
{
    struct relay *relay = OWNER_OF(wire->hub, struct relay, hub);
    struct reader body = reader_of(frame->body);
    switch (frame->type) {
    case PACKET_PUBLISH:
        wire_take_publish(wire, frame);
        copy_to_subscribers(relay, frame);
        break;
    case PACKET_PUBREC:
        wire_acknowledge(wire, PACKET_PUBREL, read_u16(&body));
        break;
    case PACKET_PUBREL:
        wire_acknowledge(wire, PACKET_PUBCOMP, read_u16(&body));
        break;
    case PACKET_CONNECT:
        welcome(OWNER_OF(wire, struct peer, wire), frame);
        break;
    case PACKET_SUBSCRIBE:
        subscribe(relay, OWNER_OF(wire, struct peer, wire), frame);
        break;
    default:
        break;
    }
}

static void on_accept(struct hub *hub, int socket)
{
    struct peer *peer = grow(NULL, 0, sizeof *peer);
    wire_adopt(&peer->wire, hub, socket);
}

static void on_close(struct wire *wire)
{
    struct peer *peer = OWNER_OF(wire, struct peer, wire);
    list_remove(&peer->link);
    free(peer);
}

int main(int argc, char **argv)
{
    char *end = NULL;
    unsigned long port = argc == 2 ? strtoul(argv[1], &end, 10) : 0;
    if (port == 0 || port > UINT16_MAX || *end)
        die("give one argument, the port to serve on 127.0.0.1");

    struct relay relay = {
        .hub = {.on_packet = on_packet, .on_close = on_close, .on_accept = on_accept}};
    struct wire listener;
    list_init(&relay.subscribers);
    hub_open(&relay.hub);
    wire_listen(&listener, &relay.hub, "127.0.0.1", (unsigned)port);
    fprintf(stderr, "listening on 127.0.0.1:%lu\n", port);
    for (;;)
        hub_turn(&relay.hub, -1);
}
