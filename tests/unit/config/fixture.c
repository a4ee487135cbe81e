#include "unit/config/fixture.h"

#include <cJSON.h>

static struct heap *json_heap;

static void *json_alloc(size_t size)
{
    return heap_alloc(json_heap, HEAP_LIBRARY, size);
}

static void json_free(void *block)
{
    heap_free(json_heap, block);
}

static weir_status open_file(weir_files *files, const char *path, weir_open_mode mode,
                             weir_handle *file)
{
    (void)files;
    *file = 0;
    return mode == WEIR_OPEN_READ && strstr(path, "weir.json") ? WEIR_OK : WEIR_NOT_FOUND;
}

static void close_file(weir_files *files, weir_handle file)
{
    (void)files;
    (void)file;
}

static weir_status size_file(weir_files *files, weir_handle file, uint64_t *size_bytes)
{
    (void)file;
    *size_bytes = OWNER_OF(files, struct fixture, files)->text.size;
    return WEIR_OK;
}

static weir_status read_file(weir_files *files, weir_handle file, uint64_t offset, void *to,
                             size_t size, size_t *read_bytes)
{
    (void)file;
    span rest = span_after(OWNER_OF(files, struct fixture, files)->text, (size_t)offset);
    *read_bytes = rest.size = MIN(size, rest.size);
    span_copy(to, rest);
    return WEIR_OK;
}

void fixture_open(struct fixture *fixture, size_t heap_bytes)
{
    *fixture = (struct fixture){
        .files = {.open = open_file, .close = close_file, .size = size_file, .read = read_file},
        .options = {.config_path = FIXTURE_PATH, .default_data_dir = "/state"},
        .heap = suite_heap_open(heap_bytes)};
    json_heap = fixture->heap;
    cJSON_InitHooks(&(cJSON_Hooks){json_alloc, json_free});
}

weir_status fixture_try(struct fixture *fixture, span text)
{
    fixture->text = text;
    weir_status status = config_load(&fixture->config, fixture->heap, &fixture->files,
                                     &fixture->options, &fixture->fault);
    CHECK_NUMBER(heap_usage(fixture->heap, HEAP_LIBRARY).used_bytes, 0);
    if (status != WEIR_OK)
        CHECK_NUMBER(heap_usage(fixture->heap, HEAP_CONFIG).used_bytes, 0);
    return status;
}

const struct config *fixture_load(struct fixture *fixture, const char *text)
{
    fixture_open(fixture, 4 << 20);
    if (fixture_try(fixture, span_of(text)) != WEIR_OK)
        suite_fail(fixture->fault.text, __FILE__, __LINE__);
    return &fixture->config;
}

void fixture_close(struct fixture *fixture)
{
    config_release(&fixture->config);
    cJSON_InitHooks(NULL);
    suite_heap_close(fixture->heap);
}

void fixture_check_refused(span text, const char *part, const char *file, unsigned line)
{
    struct fixture fixture;
    fixture_open(&fixture, 1 << 20);
    suite_check_number(fixture_try(&fixture, text), WEIR_INVALID, "status", file, line);
    suite_check_contains(fixture.fault.text, FIXTURE_PATH ": ", file, line);
    suite_check_contains(fixture.fault.text, part, file, line);
    fixture_close(&fixture);
}
