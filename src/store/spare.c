/* Makes the next segment's file, at full size, before it is needed. A full disk then shows here
 * first, while the active segment still has room for the records that draining writes. Those may
 * outgrow it before any segment is drained, so the file is kept, empty, as a way on (tail.c). */
#include <stdio.h>

#include "store/private.h"

enum {
    RETRY_MS = 1000,
    ROOMY_SEGMENTS = 2,
    UNRESERVED_SEGMENTS = 3, /* the active one, this, and one for draining */
};

static void discard(struct store *store)
{
    store_close(store, &store->spare.file.handle);
    store_remove(store, store->spare.file.name, ".log");
}

/* Where room cannot be set aside, the disk counts as full while a little is still free. */
static weir_status reserve(struct store *store, weir_handle file)
{
    weir_files *files = store->files;
    uint64_t size_bytes = 0;
    weir_status status = files->allocate(files, file, store->segment_bytes);
    if (status == WEIR_OK)
        status = files->size(files, file, &size_bytes);
    if (status != WEIR_OK || size_bytes >= store->segment_bytes)
        return status;
    return store_free_bytes(store) / store->segment_bytes < UNRESERVED_SEGMENTS ? WEIR_NO_SPACE
                                                                                : WEIR_OK;
}

static void ballast_path(const struct store *store, char path[PATH_BYTES])
{
    snprintf(path, PATH_BYTES, "%s/ballast", store->options.folder);
}

/* The last resort of a drain that has used up all other room. Without it, the store still works. */
static void lay_ballast(struct store *store)
{
    weir_files *files = store->files;
    char path[PATH_BYTES];
    ballast_path(store, path);
    weir_handle file = WEIR_NO_HANDLE;
    if (store_free_bytes(store) < 2 * BALLAST_BYTES ||
        files->open(files, path, WEIR_OPEN_WRITE, &file) != WEIR_OK)
        return;
    files->allocate(files, file, BALLAST_BYTES);
    files->close(files, file);
}

static void run_job(weir_job *job)
{
    struct store *store = OWNER_OF(job, struct store, spare.job);
    struct spare *spare = &store->spare;
    weir_files *files = store->files;

    bool is_new = spare->file.handle == WEIR_NO_HANDLE;
    spare->status =
        is_new ? store_open(store, spare->file.name, ".log", WEIR_OPEN_WRITE, &spare->file.handle)
               : WEIR_OK;
    if (spare->status != WEIR_OK) {
        spare->file.handle = WEIR_NO_HANDLE;
        return;
    }
    spare->status = reserve(store, spare->file.handle);
    if (spare->status == WEIR_OK)
        lay_ballast(store);
    spare->file.is_bare = spare->status == WEIR_NO_SPACE;
    if (spare->file.is_bare)
        spare->status = files->truncate(files, spare->file.handle, 0);
    if (spare->status == WEIR_OK && is_new)
        spare->status = store_sync_folder(store);
    if (spare->status != WEIR_OK)
        discard(store);
    else if (spare->file.is_bare)
        spare->status = WEIR_NO_SPACE;
}

static void note_failure(struct store *store)
{
    store->spare.is_ready = false;
    store->spare.has_failed = store->spare.is_cramped = true;
    loop_after(store->loop, &store->spare.retry, RETRY_MS);
    janitor_wake(store);
}

/* The first room that draining frees is left to draining. New messages would keep the segments that
 * its records fill from being removed. */
static void look_for_room(struct store *store)
{
    struct spare *spare = &store->spare;
    if (!spare->is_cramped)
        return;
    spare->is_cramped = store->backlog_bytes[0] + store->backlog_bytes[1] > store->segment_bytes &&
                        store_free_bytes(store) / store->segment_bytes < ROOMY_SEGMENTS;
    if (spare->is_cramped)
        loop_after(store->loop, &spare->retry, RETRY_MS);
    else
        log_info(store->loop, "store: there is room in %s again", store->options.folder);
}

static void finish_job(weir_job *job)
{
    struct store *store = OWNER_OF(job, struct store, spare.job);
    struct spare *spare = &store->spare;
    spare->is_running = false;
    if (spare->status == WEIR_OK) {
        spare->is_ready = true;
        spare->has_failed = false;
        look_for_room(store);
    } else {
        if (!spare->is_cramped)
            log_error(store->loop,
                      "store: cannot add a file to %s: %s; queues go on draining, and count as "
                      "full until there is room",
                      store->options.folder, weir_status_text(spare->status));
        note_failure(store);
    }
    store->options.progress(store->options.context);
}

static void retry(struct loop *loop, struct timer *timer)
{
    struct store *store = OWNER_OF(timer, struct store, spare.retry);
    if (store->committer.failures > 0 || store->tail.previous.handle != WEIR_NO_HANDLE)
        loop_after(loop, timer, RETRY_MS);
    else if (store->spare.is_ready)
        look_for_room(store);
    else
        spare_request(store);
}

void spare_init(struct store *store)
{
    store->spare = (struct spare){.job = {.run = run_job, .finish = finish_job},
                                  .retry.expire = retry,
                                  .file.handle = WEIR_NO_HANDLE};
}

void spare_request(struct store *store)
{
    struct spare *spare = &store->spare;
    if (spare->is_ready || spare->is_running || timer_is_armed(&spare->retry) || store->is_stopping)
        return;
    /* A number keeps its salt, so a file left by an attempt or an earlier run is used again. */
    uint32_t number = store->tail.active->name.number + 1;
    if (spare->file.name.number != number)
        spare->file.name = (struct segment_name){number, (uint32_t)loop_random(store->loop)};
    spare->is_running = true;
    store_submit(store, WEIR_LANE_UPKEEP, &spare->job);
}

void spare_surrender(struct store *store)
{
    if (!store->spare.is_ready) {
        char path[PATH_BYTES];
        ballast_path(store, path);
        store->files->remove(store->files, path);
        return;
    }
    discard(store);
    note_failure(store);
}
