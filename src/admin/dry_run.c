/* The explain command: from its arguments to a publish, and from the router's steps to rows. */
#include "admin/job.h"
#include "base/utf8.h"
#include "route/explain.h"
#include "json/json.h"

static bool is_mqtt_text(span text)
{
    return text.size <= UINT16_MAX && utf8_is_text(text);
}

static weir_status choose_syntax(struct job *job, struct syntax *syntax)
{
    const struct config *config = &job->hub->config;
    span url = job_argument(job, "listener");
    span name = job_argument(job, "syntax");
    *syntax = config->syntax;
    if (url.data && name.data)
        return fault_set(&job->fault, WEIR_INVALID, "give a listener or a syntax, and not both");
    for (size_t i = 0; url.data && i < config->listeners.count; i++) {
        *syntax = config->listeners.items[i].syntax;
        if (span_is(url, config->listeners.items[i].url.text))
            return WEIR_OK;
    }
    for (enum syntax_kind kind = SYNTAX_MQTT; name.data && kind <= SYNTAX_FIORANO; kind++) {
        *syntax = syntax_of(kind);
        if (span_is(name, syntax_names[kind]))
            return WEIR_OK;
    }
    if (url.data)
        return fault_set(&job->fault, WEIR_NOT_FOUND, "no listener has the URL %.*s",
                         SPAN_ARG(url));
    return name.data ? fault_set(&job->fault, WEIR_INVALID, "a syntax is mqtt, activemq or fiorano")
                     : WEIR_OK;
}

static weir_status write_properties(struct job *job, struct writer *writer)
{
    struct json_member member;
    for (struct json_walk walk = json_walk_of(job_value(job, "property"));
         json_walk_next(&walk, &member);) {
        span pair = job_decode(job, member.value);
        span value = pair;
        span name = span_cut(&value, '=');
        if (name.size == pair.size || !is_mqtt_text(name) || !is_mqtt_text(value))
            return fault_set(&job->fault, WEIR_INVALID,
                             "a property is KEY=VALUE, each at most 65535 bytes of text");
        property_write_user(writer, name, value);
    }
    return WEIR_OK;
}

static void put_step(void *context, const struct explain_step *step)
{
    struct job *job = context;
    if (!job_open_row(job))
        return;
    job_put_number(job, "depth", step->depth);
    job_put_text(job, "stage", step->stage);
    job_put_span(job, "subject", step->subject);
    job_put_span(job, "outcome", step->outcome);
    job_close(job, '}');
}

weir_status command_explain(struct job *job)
{
    struct syntax syntax;
    struct explain_request request = {.topic = job_argument(job, "topic"),
                                      .syntax = &syntax,
                                      .payload = job_argument(job, "payload"),
                                      .username = job_argument(job, "user"),
                                      .client_id = job_argument(job, "client_id"),
                                      .retain =
                                          json_type_of(job_value(job, "retain")) == JSON_TRUE};
    if (!is_mqtt_text(request.topic) || !is_mqtt_text(request.username) ||
        !is_mqtt_text(request.client_id))
        return fault_set(&job->fault, WEIR_INVALID,
                         "a topic, user or client identifier is at most 65535 bytes of text");
    uint64_t qos = 0;
    struct writer writer = {0};
    weir_status status = job_number(job, "qos", 2, &qos);
    if (status == WEIR_OK)
        status = choose_syntax(job, &syntax);
    if (status == WEIR_OK)
        status = write_properties(job, &writer);
    if (status != WEIR_OK)
        return status;

    struct heap *heap = job->hub->loop.heap;
    writer = (struct writer){heap_alloc_urgent(heap, HEAP_INPUT, writer.size), 0};
    if (!writer.buffer)
        return WEIR_NO_MEMORY;
    write_properties(job, &writer);
    request.properties = (span){writer.buffer, writer.size};
    request.qos = (uint8_t)qos;
    job_open(job, "steps", '[');
    status = router_explain(&job->admin->server->router, &request, put_step, job, &job->fault);
    job_close(job, ']');
    heap_free(heap, writer.buffer);
    return status;
}
