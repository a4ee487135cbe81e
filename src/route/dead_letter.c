#include "route/dead_letter.h"

#include "base/fault.h"
#include "route/plan.h"

static weir_status return_to_queue(struct hub *hub, span name, const struct message *message,
                                   weir_fault *fault)
{
    struct group *set = queue_find_set(hub, name, fault);
    if (!set)
        return WEIR_NOT_FOUND;
    struct queue *queue = set->queue;
    const struct target target = {.backlog = set->backlog};
    uint32_t cost_bytes = backlog_cost_bytes(message);
    queue->planned_count = 1;
    queue->planned_bytes = cost_bytes;
    bool has_room = queue_has_room(hub, queue);
    queue->planned_bytes = queue->planned_count = 0;
    if (!has_room ||
        store_admit(hub->store, backlog_record_bytes(cost_bytes, &target, 1)) != WEIR_OK)
        return fault_set(fault, WEIR_NO_SPACE, "queue %.*s has no room", SPAN_ARG(name));
    backlog_append(hub->store, message, &target, 1, true);
    queue_received(hub, queue, message);
    queue_trim(hub, queue, 0);
    return WEIR_OK;
}

static weir_status return_to_divert(struct router *router, span name, const struct message *message,
                                    weir_fault *fault)
{
    const char *cause = NULL;
    struct origin origin = {.cause = &cause};
    for (size_t i = 0; i < router->rules.count; i++) {
        const struct rule *rule = &router->rules.all[i];
        if (rule->divert && span_is(name, rule->divert->name) &&
            filter_matches(rule->intake->filter, message->topic, NULL))
            origin.divert = rule;
    }
    if (!origin.divert)
        return fault_set(fault, WEIR_NOT_FOUND, "no divert named %.*s takes its topic",
                         SPAN_ARG(name));
    uint8_t reason = router_publish(router, message, &origin, &(bool){0});
    if (reason == REASON_SUCCESS && !cause)
        return WEIR_OK;
    return fault_set(fault, WEIR_REFUSED, "divert %.*s: %s", SPAN_ARG(name),
                     cause ? cause : "its copy is refused");
}

/* Routing may read the store, which would take the message's bytes away. */
static bool copy_out(struct arena *scratch, const struct stored *stored, struct message *message,
                     span *note)
{
    struct writer writer = {0};
    message_encode(&writer, &stored->message);
    writer = (struct writer){arena_alloc(scratch, writer.size), 0};
    *note = (span){arena_copy(scratch, stored->note), stored->note.size};
    if (!writer.buffer || !note->data)
        return false;
    message_encode(&writer, &stored->message);
    struct reader reader = reader_of((span){writer.buffer, writer.size});
    return message_decode(&reader, message) && queue_mark_dead_letter(message, NULL, scratch);
}

weir_status dead_letter_replay(struct router *router, struct backlog *backlog,
                               const struct stored *stored, weir_fault *fault)
{
    if (stored->note.size == 0)
        return fault_set(fault, WEIR_NOT_FOUND,
                         "it was published there, and came from nowhere else");
    struct message message;
    span note;
    arena_reset(&router->scratch);
    /* The claim makes sure that finishing it cannot fail. */
    if (!copy_out(&router->scratch, stored, &message, &note) ||
        !backlog_claim(backlog, stored->ordinal))
        return fault_set(fault, WEIR_NO_MEMORY, "memory is full");
    weir_status status =
        span_starts_with(note, SPAN(QUEUE_PREFIX))
            ? return_to_queue(&router->hub, span_after(note, SPAN(QUEUE_PREFIX).size), &message,
                              fault)
            : return_to_divert(router, note, &message, fault);
    if (status == WEIR_OK)
        backlog_finish(backlog, stored->ordinal, stored->cost_bytes);
    else
        backlog_unclaim(backlog, stored->ordinal);
    return status;
}
