#include "base/file.h"

#include "base/fault.h"

static weir_status read_open_file(weir_files *files, weir_handle file, struct arena *arena,
                                  span *content)
{
    uint64_t size_bytes = 0;
    weir_status status = files->size(files, file, &size_bytes);
    if (status != WEIR_OK)
        return status;
    char *bytes = size_bytes < SIZE_MAX ? arena_alloc(arena, (size_t)size_bytes + 1) : NULL;
    if (!bytes)
        return WEIR_NO_MEMORY;
    *content = (span){bytes, 0};
    status = files->read(files, file, 0, bytes, (size_t)size_bytes, &content->size);
    bytes[content->size] = '\0';
    return status;
}

weir_status file_read_all(weir_files *files, const char *path, struct arena *arena, span *content,
                          weir_fault *fault)
{
    weir_handle file = WEIR_NO_HANDLE;
    weir_status status = files->open(files, path, WEIR_OPEN_READ, &file);
    if (status == WEIR_OK) {
        status = read_open_file(files, file, arena, content);
        files->close(files, file);
    }
    if (status != WEIR_OK)
        return fault_set(fault, status, "cannot read %s: %s", path, weir_status_text(status));
    if (span_starts_with(*content, SPAN("\xFF\xFE")) ||
        span_starts_with(*content, SPAN("\xFE\xFF")))
        return fault_set(fault, WEIR_INVALID, "%s: the file is UTF-16; save it as UTF-8", path);
    if (span_starts_with(*content, SPAN("\xEF\xBB\xBF")))
        *content = span_after(*content, 3);
    return WEIR_OK;
}
