/* Taking stock of the store's folder at the start. */
#include <stdio.h>
#include <stdlib.h>

#include "base/fault.h"
#include "store/private.h"

#define DEFAULT_MAX_BYTES (UINT64_C(1) << 30)

enum {
    MIN_BYTES = 256 * 1024,
    SEGMENT_MIN_BYTES = 16 * 1024,
    SEGMENT_USUAL_BYTES = 4 * 1024 * 1024,
    SEGMENT_MAX_BYTES = 64 * 1024 * 1024,
    NUMBER_DIGITS = 10,
    SALT_DIGITS = 8,
};

struct stock {
    struct store *store;
    weir_status status;
    struct segment_name unfinished; /* a compaction's output; number 0 if there is none */
};

static void note_file(void *context, const char *file_name)
{
    struct stock *stock = context;
    char *rest = NULL;
    struct segment_name name = {(uint32_t)strtoul(file_name, &rest, 10), 0};
    if (rest != file_name + NUMBER_DIGITS || *rest != '-' || name.number == 0)
        return;
    name.salt = (uint32_t)strtoul(rest + 1, &rest, 16);
    if (rest != file_name + NUMBER_DIGITS + 1 + SALT_DIGITS)
        return;
    if (strcmp(rest, ".tmp") == 0)
        stock->unfinished = name;
    if (strcmp(rest, ".log") != 0)
        return;
    if (sorted_find(&stock->store->segments, name.number))
        stock->status = WEIR_INVALID;
    else if (!segment_add(stock->store, name))
        stock->status = WEIR_NO_MEMORY;
}

static weir_status measure(struct store *store, struct segment *segment, weir_fault *fault)
{
    weir_files *files = store->files;
    char path[PATH_BYTES];
    store_path(store, segment->name, ".log", path);
    weir_handle file = WEIR_NO_HANDLE;
    uint64_t size_bytes = 0;
    weir_status status = files->open(files, path, WEIR_OPEN_READ, &file);
    if (status == WEIR_OK) {
        status = files->size(files, file, &size_bytes);
        files->close(files, file);
    }
    segment_set_end(store, segment, (uint32_t)MIN(size_bytes, INT32_MAX));
    segment->synced_end = segment->end;

    span preamble = {0};
    if (status == WEIR_OK)
        status = cache_view(store, segment, 0, PREAMBLE_BYTES, &preamble);
    if (status != WEIR_OK)
        return fault_set(fault, status, "cannot read %s: %s", path, weir_status_text(status));
    unsigned version = preamble_read(preamble);
    if (version > STORE_FORMAT_VERSION)
        return fault_set(fault, WEIR_INVALID,
                         "%s has store format %u, which is newer than this Weir's (%u); the store "
                         "is untouched: run the newer Weir, or choose another data_dir",
                         path, version, STORE_FORMAT_VERSION);
    return WEIR_OK;
}

static weir_status lock(struct store *store, weir_fault *fault)
{
    weir_files *files = store->files;
    const char *folder = store->options.folder;
    char path[PATH_BYTES];
    if (strlen(folder) >= PATH_BYTES - SEGMENT_NAME_BYTES)
        return fault_set(fault, WEIR_LIMIT, "data_dir is longer than %d bytes",
                         PATH_BYTES - SEGMENT_NAME_BYTES - 1);
    snprintf(path, sizeof path, "%s/lock", folder);
    weir_status status = files->make_folder(files, folder);
    if (status == WEIR_OK)
        status = files->open(files, path, WEIR_OPEN_WRITE, &store->lock);
    if (status == WEIR_OK)
        status = files->lock(files, store->lock);
    if (status == WEIR_IN_USE)
        return fault_set(fault, status, "data_dir %s is in use by another broker", folder);
    if (status != WEIR_OK)
        return fault_set(fault, status, "cannot use data_dir %s: %s", folder,
                         weir_status_text(status));
    return WEIR_OK;
}

/* Segments are small enough that the few in hand are a small part of the whole, and large enough
 * that their table stays small. */
static weir_status choose_sizes(struct store *store)
{
    uint64_t *max_bytes = &store->options.max_bytes;
    if (*max_bytes == 0) {
        uint64_t free_bytes = 0;
        weir_status status =
            store->files->free_space(store->files, store->options.folder, &free_bytes);
        if (status != WEIR_OK)
            return status;
        *max_bytes = MIN(DEFAULT_MAX_BYTES, (free_bytes + store->used_bytes) / 2);
    }
    *max_bytes = MAX(*max_bytes, MIN_BYTES);
    uint64_t bytes = MAX(MIN(*max_bytes / 64, SEGMENT_USUAL_BYTES), *max_bytes / 256);
    store->segment_bytes = (uint32_t)MIN(MAX(bytes, SEGMENT_MIN_BYTES), SEGMENT_MAX_BYTES);
    return WEIR_OK;
}

weir_status folder_open(struct store *store, weir_fault *fault)
{
    weir_status status = lock(store, fault);
    if (status != WEIR_OK)
        return status;
    struct stock stock = {.store = store};
    status = store->files->list_folder(store->files, store->options.folder, note_file, &stock);
    if (stock.status == WEIR_INVALID)
        return fault_set(fault, stock.status,
                         "data_dir %s holds files of two stores: two have the same number",
                         store->options.folder);
    status = status == WEIR_OK ? stock.status : status;
    for (uint32_t i = 0; status == WEIR_OK && i < store->segments.count; i++) {
        weir_status measured = measure(store, segment_at(store, i), fault);
        if (measured != WEIR_OK)
            return measured;
    }
    if (status == WEIR_OK)
        status = choose_sizes(store);
    if (status != WEIR_OK)
        return fault_set(fault, status, "cannot read data_dir %s: %s", store->options.folder,
                         weir_status_text(status));
    if (stock.unfinished.number)
        store_remove(store, stock.unfinished, ".tmp");
    return WEIR_OK;
}

weir_status folder_remove(struct store *store, struct segment *segment)
{
    struct segment_name name = segment->name;
    segment_drop(store, segment);
    return store_remove(store, name, ".log");
}
