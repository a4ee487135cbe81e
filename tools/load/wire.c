#include "wire.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "system.h"

enum {
    READ_BYTES = 256 * 1024,
    COPY_MAX = 32 * 1024,
    EVENTS_MAX = 256,
};

void buffer_enlarge(struct buffer *buffer, size_t room)
{
    size_t capacity = MAX(2 * buffer->capacity, buffer->bytes.size + room);
    buffer->bytes.buffer = grow(buffer->bytes.buffer, buffer->capacity, capacity);
    buffer->capacity = capacity;
}

static void watch(struct wire *wire, int operation)
{
    struct epoll_event event = {EPOLLIN | (wire->is_blocked ? EPOLLOUT : 0), {.ptr = wire}};
    must(epoll_ctl(wire->hub->epoll, operation, wire->socket, &event), "epoll_ctl");
}

void wire_adopt(struct wire *wire, struct hub *hub, int socket)
{
    *wire = (struct wire){.hub = hub, .socket = socket};
    must(setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), "TCP_NODELAY");
    watch(wire, EPOLL_CTL_ADD);
}

static int open_socket(struct sockaddr_in *address, const char *host, unsigned port)
{
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    if (inet_pton(AF_INET, host, &address->sin_addr) != 1)
        die("%s is not an IPv4 address", host);
    return must(socket(AF_INET, SOCK_STREAM, 0), "cannot open a socket");
}

void wire_connect(struct wire *wire, struct hub *hub, const char *host, unsigned port)
{
    struct sockaddr_in address;
    int socket = open_socket(&address, host, port);
    if (connect(socket, (struct sockaddr *)&address, sizeof address) < 0)
        die("cannot connect to %s:%u: %s", host, port, strerror(errno));
    wire_adopt(wire, hub, socket);
}

void wire_listen(struct wire *wire, struct hub *hub, const char *host, unsigned port)
{
    struct sockaddr_in address;
    int socket = open_socket(&address, host, port);
    must(setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)), "SO_REUSEADDR");
    if (bind(socket, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(socket, SOMAXCONN) < 0)
        die("cannot listen on %s:%u: %s", host, port, strerror(errno));
    wire_adopt(wire, hub, socket);
    wire->is_listener = true;
}

/* Closing waits for the flush, when nothing else refers to the wire. */
static void end(struct wire *wire)
{
    wire->has_ended = true;
    wire_schedule(wire);
}

static span contents(const struct buffer *buffer)
{
    return buffer->bytes.buffer ? (span){buffer->bytes.buffer, buffer->bytes.size} : SPAN("");
}

/* Returns what is left after the last whole packet. */
static span handle_packets(struct wire *wire, span bytes)
{
    for (;;) {
        struct frame frame;
        size_t size;
        weir_status status = frame_read(bytes, &frame, &size);
        if (status == WEIR_INVALID)
            end(wire);
        if (status != WEIR_OK || size > bytes.size)
            return bytes;
        wire->hub->on_packet(wire, &frame);
        bytes = span_after(bytes, size);
    }
}

/* Leaves only `tail` in the buffer. It may be a part of the buffer's contents. */
static void keep_only(struct buffer *buffer, span tail)
{
    buffer->bytes.size = 0;
    if (tail.size && tail.data != buffer->bytes.buffer)
        memmove(buffer_room(buffer, tail.size)->buffer, tail.data, tail.size);
    buffer->bytes.size = tail.size;
}

static void receive(struct wire *wire)
{
    /* A long packet is gathered where it is, not copied to and fro at each read. */
    struct hub *hub = wire->hub;
    struct buffer *buffer = wire->partial.bytes.size > COPY_MAX ? &wire->partial : &hub->input;
    keep_only(buffer, contents(&wire->partial));
    struct writer *input = buffer_room(buffer, READ_BYTES);
    ssize_t size = recv(wire->socket, input->buffer + input->size, READ_BYTES, MSG_DONTWAIT);
    if (size <= 0) {
        if (size == 0 || errno != EAGAIN)
            end(wire);
        return;
    }
    input->size += (size_t)size;
    hub->read_ns = clock_ns(CLOCK_MONOTONIC);
    keep_only(&wire->partial, handle_packets(wire, contents(buffer)));
}

static void transmit(struct wire *wire)
{
    span unsent = span_after(contents(&wire->output), wire->sent_bytes);
    ssize_t size = send(wire->socket, unsent.data, unsent.size, MSG_DONTWAIT | MSG_NOSIGNAL);
    wire->has_ended = size < 0 && errno != EAGAIN;
    unsent = span_after(unsent, (size_t)MAX(size, 0));
    wire->sent_bytes = wire->output.bytes.size - unsent.size;

    /* Moving the rest only once it is the smaller part keeps the copying linear. */
    if (unsent.size <= wire->sent_bytes) {
        keep_only(&wire->output, unsent);
        wire->sent_bytes = 0;
    }
    if (wire->is_blocked != (unsent.size > 0)) {
        wire->is_blocked = !wire->is_blocked;
        watch(wire, EPOLL_CTL_MOD);
    }
}

void hub_open(struct hub *hub)
{
    allow_many_sockets();
    list_init(&hub->pending);
    hub->epoll = must(epoll_create1(0), "epoll_create1");
}

void hub_flush(struct hub *hub)
{
    LIST_EACH (link, &hub->pending) {
        struct wire *wire = OWNER_OF(link, struct wire, link);
        list_remove(link);
        if (!wire->has_ended)
            transmit(wire);
        if (wire->has_ended) {
            close(wire->socket);
            free(wire->partial.bytes.buffer);
            free(wire->output.bytes.buffer);
            hub->on_close(wire);
        }
    }
}

void hub_turn(struct hub *hub, int timeout_ms)
{
    hub_flush(hub);
    struct epoll_event events[EVENTS_MAX];
    int count = epoll_wait(hub->epoll, events, EVENTS_MAX, timeout_ms);
    for (int i = 0; i < count; i++) {
        struct wire *wire = events[i].data.ptr;
        if (events[i].events & EPOLLOUT)
            wire_schedule(wire);
        if (wire->is_listener)
            hub->on_accept(hub, must(accept(wire->socket, NULL, NULL), "accept"));
        else if (events[i].events != EPOLLOUT)
            receive(wire);
    }
}
