#include "admin/job.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "json/number.h"
#include "json/path.h"
#include "json/text.h"

enum {
    PAGE_BYTES = 16 * 1024,
    LINE_BYTES = 1024,
    OLDEST_EFFORT = 256, /* it may read the disk */
};

span job_value(const struct job *job, const char *key)
{
    return json_child(job->request, &(struct json_step){.name = span_of(key)});
}

span job_decode(const struct job *job, span value)
{
    if (json_type_of(value) != JSON_STRING)
        return (span){0};
    char buffer[JSON_CHARACTER_MAX];
    char *start = job->decoded + (value.data - job->request.data);
    char *end = start;
    for (span rest = json_string_inside(value); rest.size > 0;)
        end = span_copy(end, json_character_take(&rest, true, buffer));
    return (span){start, (size_t)(end - start)};
}

span job_argument(const struct job *job, const char *key)
{
    return job_decode(job, job_value(job, key));
}

weir_status job_number(struct job *job, const char *key, uint64_t max, uint64_t *number)
{
    span text = job_value(job, key);
    if (text.size == 0)
        return WEIR_OK;
    if (json_type_of(text) == JSON_STRING)
        text = json_string_inside(text);
    *number = 0;
    if (text.size > 0 && json_digits_read(text, 0, number) == text.size && *number <= max)
        return WEIR_OK;
    return fault_set(&job->fault, WEIR_INVALID, "%s is a whole number from 0 to %" PRIu64, key,
                     max);
}

/* Once memory has run out, the writer only measures. */
static struct writer reserve(struct job *job, size_t size)
{
    struct chain *text = &job->call->text;
    job->is_starved =
        job->is_starved || !(chain_has_room(text, size) ||
                             chain_grow(text, job->hub->loop.heap, HEAP_OUTPUT, size, true));
    job->call->size_bytes += size;
    return (struct writer){job->is_starved ? NULL : chain_take(text, size), 0};
}

static void put_raw(struct job *job, span bytes)
{
    struct writer writer = reserve(job, bytes.size);
    write_bytes(&writer, bytes);
}

static void put_escaped(struct job *job, span bytes)
{
    struct writer writer = {0};
    json_write_inside(&writer, bytes);
    writer = reserve(job, writer.size);
    json_write_inside(&writer, bytes);
}

void job_print(struct job *job, const char *format, ...)
{
    char line[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    (job->is_in_string ? put_escaped : put_raw)(job, span_of(line));
}

static void put_key(struct job *job, const char *key)
{
    if (job->needs_comma)
        put_raw(job, SPAN(","));
    if (key)
        job_print(job, "\"%s\":", key);
    job->needs_comma = true;
}

void job_open(struct job *job, const char *key, char bracket)
{
    put_key(job, key);
    put_raw(job, (span){&bracket, 1});
    job->needs_comma = false;
    job->is_in_string = bracket == '"';
}

void job_close(struct job *job, char bracket)
{
    put_raw(job, (span){&bracket, 1});
    job->needs_comma = true;
    job->is_in_string = false;
}

void job_put_number(struct job *job, const char *key, uint64_t number)
{
    put_key(job, key);
    job_print(job, "%" PRIu64, number);
}

void job_put_flag(struct job *job, const char *key, bool flag)
{
    put_key(job, key);
    put_raw(job, span_of(flag ? "true" : "false"));
}

void job_put_span(struct job *job, const char *key, span text)
{
    if (!text.data) {
        put_key(job, key);
        put_raw(job, SPAN("null"));
        return;
    }
    job_open(job, key, '"');
    put_escaped(job, text);
    job_close(job, '"');
}

void job_put_text(struct job *job, const char *key, const char *text)
{
    job_put_span(job, key, span_of(text));
}

void job_put_topic(struct job *job, const char *key, span topic)
{
    struct heap *heap = job->hub->loop.heap;
    char *spelt = topic.size > 0 ? heap_alloc_urgent(heap, HEAP_OUTPUT, topic.size) : NULL;
    job->is_starved |= topic.size > 0 && !spelt;
    if (spelt && !syntax_write_filter(&job->hub->config.syntax, topic, spelt))
        syntax_swap(&job->hub->config.syntax, topic, spelt);
    job_put_span(job, key, (span){spelt, topic.size});
    heap_free(heap, spelt);
}

void job_put_backlog(struct job *job, const struct backlog *backlog)
{
    job_put_number(job, "messages", backlog ? backlog->count : 0);
    job_put_number(job, "bytes", backlog ? backlog->bytes : 0);
}

void job_put_oldest(struct job *job, struct backlog *backlog)
{
    struct stored oldest;
    job->effort += OLDEST_EFFORT;
    if (backlog && backlog_oldest(backlog, &(size_t){PUMP_STEPS}, &oldest) == WEIR_OK)
        job_put_number(job, "oldest_ms", hub_since_ms(job->hub, oldest.message.arrived_ms));
    else
        job_put_text(job, "oldest_ms", NULL);
}

bool job_is_page_full(const struct job *job)
{
    return job->call->size_bytes + job->effort >= PAGE_BYTES;
}

void job_put_next(struct job *job, uint64_t first, uint64_t second)
{
    job->has_next = true;
    job->next[0] = first;
    job->next[1] = second;
}

bool job_open_row(struct job *job)
{
    uint64_t row = job->row++;
    if (row < job->after[0] || job->has_next)
        return false;
    if (job_is_page_full(job))
        job_put_next(job, row, 0);
    else
        job_open(job, NULL, '{');
    return !job->has_next;
}
