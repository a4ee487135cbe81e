/* Appending to the log in memory, and moving from one segment to the next. */
#include <assert.h>

#include "store/private.h"

enum {
    CHECKPOINT_BYTES_MAX = PREAMBLE_BYTES + RECORD_HEADER_BYTES + 4 * 10,
    DISK_BLOCK_BYTES = 4096,
};

struct writer chain_begin_record(const struct chain *chain)
{
    return (struct writer){chain->last->bytes + chain->last->end + RECORD_HEADER_BYTES, 0};
}

struct record chain_seal_record(struct chain *chain, struct segment_name name, uint32_t offset,
                                struct record record)
{
    assert(chain_has_room(chain, record_size(&record)));
    char *header = chain_take(chain, record_size(&record));
    record.segment = name.number;
    record.offset = offset;
    record.body.data = header + RECORD_HEADER_BYTES;
    record_write_header(header, &record, record_seed(name.salt, offset));
    return record;
}

static bool make_room(struct store *store, size_t size_bytes, bool is_urgent)
{
    struct tail *tail = &store->tail;
    if (chain_has_room(&tail->open, size_bytes))
        return true;
    if (!chain_grow(&tail->open, store->loop->heap, HEAP_STORE, size_bytes, is_urgent))
        return false;
    tail->open.last->tag = position_of(tail->active->name.number, tail->active->end);
    return true;
}

static void advance(struct store *store, size_t size_bytes)
{
    struct tail *tail = &store->tail;
    tail->size_bytes += size_bytes;
    segment_set_end(store, tail->active, tail->active->end + (uint32_t)size_bytes);
}

bool tail_reserve(struct store *store, size_t size_bytes)
{
    return make_room(store, size_bytes, true);
}

struct writer store_begin(struct store *store)
{
    return chain_begin_record(&store->tail.open);
}

struct record store_end(struct store *store, enum record_type type, const struct writer *writer,
                        bool is_last)
{
    struct tail *tail = &store->tail;
    struct record record = {type, !is_last, .body.size = writer->size};
    record = chain_seal_record(&tail->open, tail->active->name, tail->active->end, record);
    advance(store, record_size(&record));
    return record;
}

bool tail_checkpoint(struct store *store)
{
    if (!make_room(store, CHECKPOINT_BYTES_MAX, true))
        return false;
    if (store->tail.active->end == 0) {
        preamble_write(&(struct writer){chain_take(&store->tail.open, PREAMBLE_BYTES), 0});
        advance(store, PREAMBLE_BYTES);
    }
    struct writer writer = store_begin(store);
    write_varint(&writer, store->replay_from);
    write_varint(&writer, store_now_ms(store));
    write_varint(&writer, (uint64_t)store->loop->wall_ms);
    store->wall_offset_ms = (uint64_t)store->loop->wall_ms - store->loop->now_ms;
    write_varint(&writer, store->last_id);
    store_end(store, RECORD_CHECKPOINT, &writer, true);
    return true;
}

struct checkpoint checkpoint_decode(span body)
{
    struct reader reader = reader_of(body);
    struct checkpoint checkpoint;
    checkpoint.replay_from = (uint32_t)read_varint(&reader);
    checkpoint.clock_ms = read_varint(&reader);
    checkpoint.wall_ms = (int64_t)read_varint(&reader);
    checkpoint.last_id = read_varint(&reader);
    return checkpoint;
}

/* Gets all the memory first, so that a roll is whole or does not happen. */
static void roll(struct store *store)
{
    struct tail *tail = &store->tail;
    struct heap *heap = store->loop->heap;
    struct chain opening = {0};
    struct segment *next = NULL;
    if (!make_room(store, index_bytes(store, false), true) ||
        !chain_grow(&opening, heap, HEAP_STORE, CHECKPOINT_BYTES_MAX, true) ||
        !(next = segment_add(store, store->spare.file.name))) {
        chain_release(&opening, heap);
        return;
    }
    advance(store, index_write(store, &tail->open, tail->active, false) - tail->active->end);

    tail->previous = tail->file;
    tail->previous.sealed_end = tail->active->end;
    tail->file = store->spare.file;
    tail->active = next;
    store->spare.file.handle = WEIR_NO_HANDLE;
    store->spare.is_ready = false;
    loop_cancel(store->loop, &store->spare.retry);

    opening.last->tag = position_of(next->name.number, 0);
    chain_push(&tail->open, chain_pop(&opening));
    tail_checkpoint(store);
    committer_notice(store);
    store_commit(store); /* the next spare is made once this segment is durable */
}

/* How far the active segment may grow, given that the spare has a file. */
static uint32_t roll_limit_bytes(const struct store *store)
{
    /* The last sixteenth is left for the index and for the entries of the last commit. */
    uint32_t sixteenth = store->segment_bytes / 16;
    if (store->spare.is_ready)
        return store->tail.file.is_bare ? 0 : 15 * sixteenth;
    /* Entries that cannot move keep every later segment, so more segments would only waste room. */
    if (store->entry_bytes > 4 * sixteenth)
        return UINT32_MAX;
    /* On a full disk, sealing a segment early frees the rest of it for a few small ones. These take
     * no messages, so each is removed soon after the next begins. */
    if (store->tail.file.is_bare)
        return MAX(sixteenth, DISK_BLOCK_BYTES / 4 * 3);
    return store->backlog_bytes[0] + store->backlog_bytes[1] > 0 ? 12 * sixteenth : 4 * sixteenth;
}

void tail_roll_if_due(struct store *store, size_t coming_bytes)
{
    const struct spare *spare = &store->spare;
    uint32_t end = store->tail.active->end;
    if (!spare->is_running && spare->file.handle != WEIR_NO_HANDLE &&
        !store->committer.is_unfinished && end > CHECKPOINT_BYTES_MAX &&
        end + (spare->is_ready ? coming_bytes : 0) > roll_limit_bytes(store))
        roll(store);
}

/* Nothing is rolled back, so bytes that the disk cannot take would stop all writing behind them,
 * draining included. Past the room that is set aside, the disk is asked. */
bool tail_has_room(const struct store *store, size_t size_bytes)
{
    const struct tail *tail = &store->tail;
    uint32_t start = store->spare.is_ready ? CHECKPOINT_BYTES_MAX : tail->active->end;
    bool is_bare = tail->file.is_bare && !store->spare.is_ready;
    uint64_t needed_bytes = tail->size_bytes + size_bytes + (is_bare ? 0 : store->segment_bytes);
    return start + size_bytes <= (is_bare ? DISK_BLOCK_BYTES : store->segment_bytes) / 4 * 3 ||
           store_free_bytes(store) >= needed_bytes;
}

weir_status store_would_admit(const struct store *store, size_t size_bytes)
{
    if (store->committer.failures > 0)
        return WEIR_IO;
    /* With no spare to be had, half of this segment is kept for the records of draining. */
    bool is_full = store_claimed_bytes(store) + size_bytes > store_capacity_bytes(store) ||
                   !tail_has_room(store, size_bytes) ||
                   (store->spare.is_cramped && !store->spare.has_failed) ||
                   (store->spare.has_failed &&
                    (store->tail.file.is_bare ||
                     store->tail.active->end + size_bytes > store->segment_bytes / 2));
    return is_full ? WEIR_NO_SPACE : WEIR_OK;
}

static weir_status admit(struct store *store, size_t size_bytes, bool is_urgent)
{
    weir_status status = store_would_admit(store, size_bytes);
    if (status == WEIR_IO || (status != WEIR_OK && !is_urgent))
        return status;
    tail_roll_if_due(store, size_bytes);
    if (!make_room(store, size_bytes, is_urgent))
        return WEIR_NO_MEMORY;
    committer_notice(store);
    return WEIR_OK;
}

weir_status store_admit(struct store *store, size_t size_bytes)
{
    return admit(store, size_bytes, false);
}

weir_status store_admit_urgent(struct store *store, size_t size_bytes)
{
    return admit(store, size_bytes, true);
}
