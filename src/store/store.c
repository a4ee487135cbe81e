/* A store's life: creation, limits, start and stop. */
#include <stdio.h>

#include "store/private.h"

enum {
    TAIL_LIMIT_MAX_BYTES = 512 * 1024,
    /* The spare, the unwritten part of the active segment, a compaction's output, and the copy of
     * an unfinished write. */
    SEGMENTS_IN_HAND = 4,
    FAILURES_BEFORE_GIVING_UP = 3,
    CLOCK_STEP_MS = 5000,
};

static size_t tail_limit_bytes(size_t heap_bytes)
{
    return MIN(heap_bytes / 16, TAIL_LIMIT_MAX_BYTES);
}

size_t store_memory_bytes(size_t heap_bytes)
{
    return 2 * tail_limit_bytes(heap_bytes); /* the cache and compaction take about as much again */
}

struct store *store_create(struct loop *loop, const struct store_options *options)
{
    span folder = span_of(options->folder ? options->folder : "memory");
    struct store *store =
        heap_alloc_zeroed(loop->heap, HEAP_STORE, sizeof *store + folder.size + 1);
    if (!store)
        return NULL;
    store->loop = loop;
    store->options = *options;
    store->options.folder = (char *)(store + 1);
    span_copy((char *)(store + 1), folder);
    store->files = options->folder ? loop->port->files : ram_disk_create(loop->heap);
    store->lock = store->tail.file.handle = store->tail.previous.handle = WEIR_NO_HANDLE;
    store->tail_limit_bytes = tail_limit_bytes(heap_size_bytes(loop->heap));
    store->epoch = loop_random(loop) >> (64 - 8 * EPOCH_BYTES);
    list_init(&store->touched);
    list_init(&store->placed);
    committer_init(store);
    spare_init(store);
    janitor_init(store);
    if (cache_init(store) && store->files)
        return store;
    store_destroy(store);
    return NULL;
}

void store_start(struct store *store)
{
    for (uint32_t i = store->backlogs.count; i-- > 0;) {
        struct backlog *backlog = store->backlogs.items[i].value;
        if (backlog->is_owned)
            continue;
        if (backlog->id % 2 == 0)
            backlog_delete(backlog);
        else if (backlog->count > 0)
            log_warning(store->loop,
                        "store: queue %s is not in the configuration; its %llu messages are kept",
                        backlog->name ? backlog->name : "(name lost)",
                        (unsigned long long)backlog->count);
    }
    store->is_started = true;
    committer_notice(store);
    store_commit(store);
}

void store_stop(struct store *store)
{
    store->is_stopping = true;
    committer_notice(store); /* the clock, at least, has moved */
    store_commit(store);
}

bool store_has_stopped(const struct store *store)
{
    const struct committer *committer = &store->committer;
    if (committer->is_running || store->spare.is_running || store->compaction.is_running)
        return false;
    return committer->failures >= FAILURES_BEFORE_GIVING_UP ||
           (!committer->has_news && committer->finished == committer->started);
}

void store_destroy(struct store *store)
{
    struct loop *loop = store->loop;
    compaction_abandon(store);
    while (store->backlogs.count > 0)
        backlog_free(store->backlogs.items[store->backlogs.count - 1].value);
    LIST_EACH (node, &store->touched) {
        struct entry *entry = OWNER_OF(node, struct entry, node);
        if (entry->is_retired)
            entry->kind->release(loop, entry);
    }
    while (store->segments.count > 0)
        segment_drop(store, segment_at(store, store->segments.count - 1));
    chain_release(&store->tail.open, loop->heap);
    chain_release(&store->tail.closed, loop->heap);
    cache_release(store);

    loop_cancel(loop, &store->committer.write_timer);
    loop_cancel(loop, &store->committer.sync_timer);
    loop_cancel(loop, &store->spare.retry);
    loop_cancel(loop, &store->janitor_timer);
    task_cancel(&store->committer.task);
    task_cancel(&store->janitor);

    store_close(store, &store->tail.file.handle);
    store_close(store, &store->tail.previous.handle);
    store_close(store, &store->spare.file.handle);
    store_close(store, &store->lock);
    if (store->files && store->files != loop->port->files)
        ram_disk_destroy(store->files);
    heap_free(loop->heap, store);
}

void store_submit(struct store *store, weir_lane lane, weir_job *job)
{
    weir_port *port = store->loop->port;
    if (store->files == port->files) {
        port->submit(port, lane, job);
        return;
    }
    job->run(job);
    job->finish(job);
}

void store_path(const struct store *store, struct segment_name name, const char *suffix,
                char path[PATH_BYTES])
{
    snprintf(path, PATH_BYTES, "%s/%010lu-%08lx%s", store->options.folder,
             (unsigned long)name.number, (unsigned long)name.salt, suffix);
}

weir_status store_open(const struct store *store, struct segment_name name, const char *suffix,
                       weir_open_mode mode, weir_handle *file)
{
    char path[PATH_BYTES];
    store_path(store, name, suffix, path);
    return store->files->open(store->files, path, mode, file);
}

weir_status store_remove(const struct store *store, struct segment_name name, const char *suffix)
{
    char path[PATH_BYTES];
    store_path(store, name, suffix, path);
    return store->files->remove(store->files, path);
}

void store_close(const struct store *store, weir_handle *file)
{
    if (*file != WEIR_NO_HANDLE)
        store->files->close(store->files, *file);
    *file = WEIR_NO_HANDLE;
}

weir_status store_sync_folder(const struct store *store)
{
    return store->files->sync_folder(store->files, store->options.folder);
}

uint64_t store_now_ms(const struct store *store)
{
    return store->loop->now_ms + store->clock_offset_ms;
}

void store_check_clock(struct store *store)
{
    uint64_t step_ms = (uint64_t)store->loop->wall_ms - store->loop->now_ms - store->wall_offset_ms;
    if (MIN(step_ms, -step_ms) > CLOCK_STEP_MS && !store->committer.has_news)
        committer_notice(store);
}

uint64_t store_max_bytes(const struct store *store)
{
    return store->options.max_bytes;
}

uint64_t store_capacity_bytes(const struct store *store)
{
    return store->options.max_bytes - (uint64_t)SEGMENTS_IN_HAND * store->segment_bytes -
           (store->files == store->loop->port->files ? BALLAST_BYTES : 0);
}

uint64_t store_used_bytes(const struct store *store)
{
    return store->used_bytes;
}

uint64_t store_free_bytes(const struct store *store)
{
    uint64_t free_bytes = 0;
    weir_status status = store->files->free_space(store->files, store->options.folder, &free_bytes);
    return status == WEIR_OK ? free_bytes : UINT64_MAX;
}

/* Entries are written again before their old records go. Large messages make a segment, and so a
 * compaction's copy of it, larger than the one in hand. */
uint64_t store_claimed_bytes(const struct store *store)
{
    return store->used_bytes + store->entry_bytes + store->largest_bytes -
           MIN(store->largest_bytes, store->segment_bytes);
}

bool store_is_short(const struct store *store)
{
    return store->spare.is_cramped ||
           store_claimed_bytes(store) + store->segment_bytes > store_capacity_bytes(store);
}

static bool is_reclaiming(const struct store *store)
{
    return list_is_linked(&store->janitor.node) || store->compaction.is_running;
}

bool store_is_starved(const struct store *store)
{
    return store_is_short(store) && !is_reclaiming(store);
}

bool store_is_congested(const struct store *store)
{
    /* A failing store refuses messages; slowing their publishers too would stop local traffic. */
    if (store->committer.failures > 0)
        return false;
    if (store->tail.size_bytes >= store->tail_limit_bytes)
        return true;
    if (store->spare.has_failed)
        return false;
    /* Waiting a moment for the next file, or for space that is on its way, beats a refusal. */
    return (store->tail.active->end >= store->segment_bytes && !store->spare.is_ready) ||
           (store_is_short(store) && is_reclaiming(store));
}
