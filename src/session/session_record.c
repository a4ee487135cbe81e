/* A session, and what it has in flight, as records. A record that has only the id ends it. */
#include "session/session.h"

static void save_session(const struct entry *entry, struct writer *writer)
{
    const struct flow *flow = OWNER_OF(entry, const struct flow, entry);
    write_varint(writer, flow->id);
    if (entry->is_retired)
        return;
    write_varint(writer, flow->expiry_s);
    write_varint(writer, flow->left_ms);
    write_counted(writer, flow->session->identity.client_id);
    write_counted(writer, flow->session->is_claimed ? SPAN("") : flow->session->identity.username);
}

static void release_session(struct loop *loop, struct entry *entry)
{
    heap_free(loop->heap, OWNER_OF(entry, struct flow, entry));
}

const struct entry_kind session_kind = {RECORD_SESSION, save_session, release_session};

static unsigned stage_of(const struct slot *slot)
{
    return slot->state == SLOT_RELEASING ? 3 : slot->qos;
}

static bool continues(const struct slot *first, uint32_t count, const struct slot *slot)
{
    return slot->backlog == first->backlog && stage_of(slot) == stage_of(first) &&
           slot->serial == first->serial + count && slot->ordinal == first->ordinal + count;
}

static void write_run(struct writer *writer, const struct slot *first, uint32_t count)
{
    if (count == 0)
        return;
    write_varint(writer, count);
    write_u8(writer, stage_of(first));
    write_varint(writer, first->serial);
    write_varint(writer, first->backlog->id);
    write_varint(writer, first->ordinal);
}

/* In steady flow, however many are in flight, this is one range and a run or two. */
static void save_flight(const struct entry *entry, struct writer *writer)
{
    const struct flow *flow = OWNER_OF(entry, const struct flow, flight);
    write_varint(writer, flow->id);
    if (entry->is_retired)
        return;
    write_varint(writer, flow->outbox.next_serial);
    write_varint(writer, flow->received.count);
    for (uint32_t i = 0; i < flow->received.count; i++) {
        write_u16(writer, flow->received.items[i].first);
        write_u16(writer, flow->received.items[i].last);
    }
    const struct slot *first = NULL;
    uint32_t count = 0;
    OUTBOX_EACH (slot, &flow->outbox) {
        if (!slot->backlog || !slot->backlog->is_durable)
            continue;
        if (!first || !continues(first, count, slot)) {
            write_run(writer, first, count);
            first = slot;
            count = 0;
        }
        count++;
    }
    write_run(writer, first, count);
}

static void release_flight(struct loop *loop, struct entry *entry)
{
    heap_free(loop->heap, OWNER_OF(entry, struct flow, flight));
}

const struct entry_kind flight_kind = {RECORD_FLIGHT, save_flight, release_flight};

void session_write_received(struct writer *writer, const struct flow *flow, uint16_t id)
{
    write_varint(writer, flow->id);
    write_u16(writer, id);
}

static bool replay_session(struct hub *hub, struct session *session, struct reader *reader)
{
    session->flow->expiry_s = (uint32_t)read_varint(reader);
    session->flow->left_ms = read_varint(reader);
    struct identity identity;
    identity.client_id = read_counted(reader);
    identity.username = read_counted(reader);
    /* An earlier session of this name has ended, even if damage took the record of that. */
    struct session *earlier = session_find(hub, identity.client_id);
    if (earlier && earlier != session)
        session_free(hub, earlier);
    return session_name(hub, session, &identity, true);
}

static bool receive(struct hub *hub, struct flow *flow, uint16_t id)
{
    if (ranges_have(&flow->received, id))
        return true;
    if (!ranges_prepare(&flow->received, hub->loop.heap, HEAP_SESSION))
        return false;
    ranges_add(&flow->received, id);
    return true;
}

/* Only the last flight record matters, so it is decoded once replay is over. */
static bool restore_slots(struct hub *hub, struct flow *flow, struct reader *reader)
{
    while (reader->left > 0) {
        uint64_t count = read_varint(reader);
        uint8_t stage = read_u8(reader);
        flow->outbox.next_serial = (uint32_t)read_varint(reader);
        uint64_t id = read_varint(reader);
        /* Another session's backlog could end before this one. */
        struct backlog *backlog = id == flow->id || id % 2 ? backlog_find(hub->store, id) : NULL;
        uint64_t ordinal = read_varint(reader);
        for (; count > 0 && flow->outbox.count < UINT16_MAX - 1; count--, ordinal++) {
            struct slot *slot = outbox_add(&flow->outbox, hub->loop.heap);
            if (!slot || (backlog && !backlog_claim(backlog, ordinal)))
                return false;
            slot->backlog = backlog;
            slot->ordinal = ordinal;
            slot->qos = stage > 1 ? 2 : 1;
            slot->state = stage > 2 ? SLOT_RELEASING : SLOT_PUBLISHING;
            slot->was_sent = true;
        }
    }
    return true;
}

static bool replay_received(struct hub *hub, struct flow *flow, struct reader *reader)
{
    read_varint(reader);
    ranges_release(&flow->received, hub->loop.heap);
    for (uint64_t count = read_varint(reader); count > 0 && !reader->failed; count--) {
        uint32_t id = read_u16(reader);
        for (uint32_t last = read_u16(reader); id <= last; id++) {
            if (!receive(hub, flow, (uint16_t)id))
                return false;
        }
    }
    return true;
}

weir_status session_replay(struct hub *hub, const struct record *record)
{
    struct reader reader = reader_of(record->body);
    uint64_t id = read_varint(&reader);
    if (record->type == RECORD_SESSION && reader.left > 0 && !session_is_client_id(id))
        return WEIR_DAMAGED;
    struct session *session = session_recall(hub, id);
    if (!session)
        return WEIR_NO_MEMORY;
    struct flow *flow = session->flow;
    bool has_room = true;
    if (reader.left == 0) {
        session_free(hub, session);
    } else if (record->type == RECORD_RECEIVED) {
        has_room = receive(hub, flow, read_u16(&reader));
    } else if (record->type == RECORD_SESSION) {
        entry_place(hub->store, &flow->entry, record);
        has_room = replay_session(hub, session, &reader);
    } else {
        entry_place(hub->store, &flow->flight, record);
        has_room = replay_received(hub, flow, &reader);
    }
    return has_room ? WEIR_OK : WEIR_NO_MEMORY;
}

weir_status session_restore(struct hub *hub, struct session *session)
{
    struct flow *flow = session->flow;
    if (flow->id % 2 == 0 && backlog_find(hub->store, flow->id) && !session_backlog(hub, session))
        return WEIR_NO_MEMORY;
    if (flow->flight.segment == 0) {
        if (flow->received.members > 0)
            entry_touch(hub->store, &flow->flight);
        return WEIR_OK;
    }
    span body;
    weir_status status = entry_read(hub->store, &flow->flight, &body);
    if (status != WEIR_OK)
        return status;
    struct reader reader = reader_of(body);
    read_varint(&reader);
    uint32_t next_serial = (uint32_t)read_varint(&reader);
    read_bytes(&reader, read_varint(&reader) * 2 * sizeof(uint16_t));
    if (!restore_slots(hub, flow, &reader))
        return WEIR_NO_MEMORY;
    flow->outbox.next_serial = next_serial;
    return WEIR_OK;
}
