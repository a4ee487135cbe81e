#include "peer.h"

#include <stdlib.h>

enum {
    READ_BYTES = 16 * KIB,
    OUTPUT_BYTES = 32 * KIB, /* of the outbox, encoded ahead of the socket */
};

void peer_init(struct peer *peer, struct rig *rig, const char *name)
{
    peer->rig = rig;
    peer->name = name;
    peer->node = sim_add_node(rig->world, name);
    peer->port = sim_port(peer->node);
    peer->socket = WEIR_NO_HANDLE;
    peer->version = MQTT_5;
    peer->window = 10;
}

static void release_letters(struct letters *letters)
{
    for (size_t i = 0; i < letters->count; i++)
        free(letters->items[i].bytes);
    free(letters->items);
}

void peer_release(void *context)
{
    struct peer *peer = context;
    release_letters(&peer->inbox);
    release_letters(&peer->outbox);
    free(peer->input.bytes);
    free(peer->output.bytes);
}

static void keep_text(char **at, span *text)
{
    char *end = span_copy(*at, *text);
    *end = '\0';
    text->data = *at;
    *at = end + 1;
}

static struct letter *add_letter(struct letters *letters, const struct publish *publish)
{
    if ((letters->count & (letters->count - 1)) == 0)
        letters->items =
            sim_resize(letters->items, (2 * letters->count + 1) * sizeof(struct letter));
    char *at = sim_resize(NULL, publish->topic.size + publish->payload.size +
                                    publish->properties.bytes.size + 3);
    struct letter *letter = &letters->items[letters->count++];
    *letter = (struct letter){.publish = *publish, .bytes = at};
    keep_text(&at, &letter->publish.topic);
    keep_text(&at, &letter->publish.payload);
    keep_text(&at, &letter->publish.properties.bytes);
    return letter;
}

bool letter_is_accepted(const struct letter *letter)
{
    return letter->state != LETTER_UNANSWERED && !REASON_IS_FAILURE(letter->reason);
}

void peer_post(struct peer *peer, const struct publish *publish)
{
    add_letter(&peer->outbox, publish);
    sim_wake(peer->node);
}

/* Bytes --------------------------------------------------------------------------------------- */

static char *make_room(struct buffer *buffer, size_t size)
{
    if (buffer->size + size > buffer->capacity) {
        buffer->capacity = 2 * (buffer->size + size);
        buffer->bytes = sim_resize(buffer->bytes, buffer->capacity);
    }
    return buffer->bytes + buffer->size;
}

static void consume(struct buffer *buffer, size_t size)
{
    buffer->size -= size;
    if (size)
        memmove(buffer->bytes, buffer->bytes + size, buffer->size);
}

char *peer_reserve(struct peer *peer, size_t size)
{
    char *room = make_room(&peer->output, size);
    peer->output.size += size;
    return room;
}

void peer_close(struct peer *peer)
{
    if (peer->socket == WEIR_NO_HANDLE)
        return;
    sim_trace(peer->node, "connection ends");
    peer->port->close(peer->port, peer->socket);
    peer->socket = WEIR_NO_HANDLE;
    peer->watched = 0;
    peer->is_ready = false;
    peer->input.size = peer->output.size = 0;
}

bool peer_check(struct peer *peer, bool is_parsed, const struct packet_fault *fault)
{
    if (!is_parsed) {
        rig_complain(peer->rig, "%s got a bad packet: %s %s", peer->name, fault->field,
                     fault->cause);
        peer_close(peer);
    }
    return is_parsed;
}

static void handle_input(struct peer *peer, void (*handle)(struct peer *, const struct frame *))
{
    span rest = {peer->input.bytes, peer->input.size};
    for (size_t size = 0; peer->socket != WEIR_NO_HANDLE; rest = span_after(rest, size)) {
        struct frame frame;
        weir_status status = frame_read(rest, &frame, &size);
        if (status == WEIR_AGAIN || (status == WEIR_OK && size > rest.size)) {
            consume(&peer->input, peer->input.size - rest.size);
            return;
        }
        if (!peer_check(peer, status == WEIR_OK,
                        &(struct packet_fault){.field = "length", .cause = "is malformed"}))
            return;
        handle(peer, &frame);
    }
}

void peer_read(struct peer *peer, void (*handle)(struct peer *, const struct frame *))
{
    while (peer->socket != WEIR_NO_HANDLE && !peer->stops_reading) {
        size_t moved = 0;
        weir_status status = peer->port->receive(
            peer->port, peer->socket, make_room(&peer->input, READ_BYTES), READ_BYTES, &moved);
        if (status == WEIR_AGAIN)
            return;
        if (status != WEIR_OK) {
            peer_close(peer);
            return;
        }
        peer->input.size += moved;
        peer->heard_ms = sim_now_ms(peer->rig->world);
        handle_input(peer, handle);
    }
}

/* Sending messages ---------------------------------------------------------------------------- */

static void send_ack(struct peer *peer, enum packet_type type, uint16_t id, uint8_t reason)
{
    struct ack ack = {.id = id, .reason = reason};
    PEER_SEND(peer, ack_write, peer->version, type, &ack);
}

static void send_letter(struct peer *peer, struct letter *letter)
{
    letter->publish.is_resent = letter->sends++ > 0;
    sim_trace(peer->node, "sends %s, id %u: %.40s", letter->publish.topic.data, letter->publish.id,
              letter->publish.payload.data);
    PEER_SEND(peer, publish_write, peer->version, &letter->publish);
}

static void finish(struct peer *peer, struct letter *letter)
{
    letter->state = LETTER_DONE;
    peer->letter_by_id[letter->publish.id] = 0;
    while (peer->done_count < peer->sent_count &&
           peer->outbox.items[peer->done_count].state == LETTER_DONE)
        peer->done_count++;
}

static void send_new_letters(struct peer *peer)
{
    while (peer->is_ready && peer->sent_count < peer->outbox.count &&
           peer->output.size < OUTPUT_BYTES) {
        struct letter *letter = &peer->outbox.items[peer->sent_count];
        uint16_t id = letter->publish.qos > 0;
        while (id && id <= peer->window && peer->letter_by_id[id])
            id++;
        if (id > peer->window)
            return;
        letter->publish.id = id;
        peer->letter_by_id[id] = ++peer->sent_count;
        send_letter(peer, letter);
        if (!id)
            finish(peer, letter);
    }
}

void peer_write(struct peer *peer)
{
    if (peer->socket == WEIR_NO_HANDLE)
        return;
    weir_status status = WEIR_OK;
    for (send_new_letters(peer); peer->output.size && status == WEIR_OK; send_new_letters(peer)) {
        size_t moved = 0;
        span bytes = {peer->output.bytes, peer->output.size};
        status = peer->port->send(peer->port, peer->socket, &bytes, 1, &moved);
        consume(&peer->output, status == WEIR_OK ? moved : 0);
    }
    unsigned wanted =
        (peer->stops_reading ? 0U : WEIR_READABLE) | (status == WEIR_AGAIN ? WEIR_WRITABLE : 0U);
    peer->port->watch(peer->port, peer->socket, peer->watched, wanted, peer);
    peer->watched = wanted;
}

void peer_resume(struct peer *peer, bool has_session)
{
    peer->is_ready = true;
    if (!has_session) {
        memset(peer->held_ids, 0, sizeof peer->held_ids);
        peer->held_count = 0;
    }
    for (size_t i = peer->done_count; i < peer->sent_count; i++) {
        struct letter *letter = &peer->outbox.items[i];
        if (letter->state == LETTER_UNANSWERED)
            send_letter(peer, letter);
        else if (letter->state == LETTER_RELEASING)
            send_ack(peer, PACKET_PUBREL, letter->publish.id, REASON_SUCCESS);
    }
}

static void handle_answer(struct peer *peer, uint8_t type, const struct ack *ack)
{
    size_t place = ack->id <= PEER_WINDOW_MAX ? peer->letter_by_id[ack->id] : 0;
    struct letter *letter = place ? &peer->outbox.items[place - 1] : NULL;
    if (!letter || type != (letter->state == LETTER_RELEASING ? PACKET_PUBCOMP
                            : letter->publish.qos == 1        ? PACKET_PUBACK
                                                              : PACKET_PUBREC)) {
        rig_complain(peer->rig, "%s got a %s for %u that it did not await", peer->name,
                     packet_type_name(type), ack->id);
        return;
    }
    if (type != PACKET_PUBCOMP) {
        letter->reason = ack->reason;
        letter->at_ms = sim_now_ms(peer->rig->world);
    }
    if (type == PACKET_PUBREC && !REASON_IS_FAILURE(ack->reason)) {
        letter->state = LETTER_RELEASING;
        send_ack(peer, PACKET_PUBREL, ack->id, REASON_SUCCESS);
    } else {
        finish(peer, letter);
    }
}

/* Receiving messages -------------------------------------------------------------------------- */

/* Returns whether that changed anything. */
static bool set_held(struct peer *peer, uint16_t id, bool is_held)
{
    if ((peer->held_ids[id / 8] >> id % 8 & 1) == is_held)
        return false;
    peer->held_ids[id / 8] ^= (uint8_t)(1U << id % 8);
    peer->held_count = is_held ? peer->held_count + 1 : peer->held_count - 1;
    return true;
}

void peer_accept(struct peer *peer, const struct publish *publish, uint8_t reason)
{
    bool is_taken =
        !REASON_IS_FAILURE(reason) && (publish->qos < 2 || set_held(peer, publish->id, true));
    sim_trace(peer->node, "%s %.*s, id %u: %.*s", is_taken ? "takes" : "passes over",
              SPAN_ARG(publish->topic), publish->id, (int)MIN(publish->payload.size, 40),
              publish->payload.data);
    if (is_taken)
        add_letter(&peer->inbox, publish)->at_ms = sim_now_ms(peer->rig->world);
    if (publish->qos && !peer->holds_acks)
        send_ack(peer, publish->qos == 1 ? PACKET_PUBACK : PACKET_PUBREC, publish->id, reason);
}

void peer_handle_ack(struct peer *peer, const struct frame *frame)
{
    struct ack ack;
    struct packet_fault fault = {.field = packet_type_name(frame->type),
                                 .cause = "is out of place"};
    bool is_ack = frame->type >= PACKET_PUBACK && frame->type <= PACKET_PUBCOMP && peer->is_ready;
    if (!peer_check(peer, is_ack && ack_parse(frame, peer->version, &ack, &fault), &fault))
        return;
    sim_trace(peer->node, "gets %s %u, reason 0x%02x", packet_type_name(frame->type), ack.id,
              ack.reason);
    if (frame->type != PACKET_PUBREL) {
        handle_answer(peer, frame->type, &ack);
        return;
    }
    bool was_held = set_held(peer, ack.id, false);
    send_ack(peer, PACKET_PUBCOMP, ack.id, was_held ? REASON_SUCCESS : REASON_PACKET_ID_NOT_FOUND);
}
