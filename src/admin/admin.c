/* From a request to its command, and from the command's outcome to an answer. */
#include <inttypes.h>

#include "admin/job.h"
#include "json/json.h"
#include "json/number.h"

static const struct command {
    weir_status (*run)(struct job *);
    const char *name;
    bool changes;
} commands[] = {
#define X(handler, name, arguments, changes, help) {command_##handler, name, changes},
    ADMIN_COMMANDS(X)
#undef X
};

static struct job job_of(struct admin *admin, struct admin_call *call)
{
    return (struct job){.admin = admin, .hub = &admin->server->router.hub, .call = call};
}

void admin_release(struct admin *admin, struct admin_call *call)
{
    list_remove(&call->waiting);
    chain_release(&call->text, admin->server->router.hub.loop.heap);
    call->size_bytes = 0;
    call->commit = 0;
}

/* Puts the reason in the place of whatever has been written. */
static void refuse(struct admin *admin, struct admin_call *call, weir_status status,
                   const char *why)
{
    struct job job = job_of(admin, call);
    admin_release(admin, call);
    job_open(&job, NULL, '{');
    job_put_text(&job, "error", why[0] ? why : weir_status_text(status));
    job_print(&job, "}\n");
    if (job.is_starved)
        admin_release(admin, call);
    call->status = status;
}

static weir_status dispatch(struct job *job)
{
    span after = job_argument(job, "after");
    json_digits_read(span_cut(&after, '.'), 0, &job->after[0]);
    json_digits_read(after, 0, &job->after[1]);
    span name = job_argument(job, "command");
    for (const struct command *command = commands; command < commands + COUNT_OF(commands);
         command++) {
        if (!span_is(name, command->name))
            continue;
        bool shows_messages = command->run == command_peek || command->run == command_explain;
        if ((command->changes && !job->call->may_change) ||
            (shows_messages && job->call->hides_messages))
            return fault_set(&job->fault, WEIR_DENIED, "only an administrator may do that");
        return command->run(job);
    }
    return fault_set(&job->fault, WEIR_INVALID, "there is no command '%.*s'", SPAN_ARG(name));
}

static weir_status answer(struct job *job, span request)
{
    struct json_document document;
    if (request.size > ADMIN_REQUEST_BYTES_MAX)
        return fault_set(&job->fault, WEIR_LIMIT, "a request is at most %d KB",
                         ADMIN_REQUEST_BYTES_MAX / 1024);
    if (!json_open(&document, request))
        return fault_set(&job->fault, WEIR_INVALID, "the request is not JSON in UTF-8");
    job->request = document.root;
    job->decoded = heap_alloc_urgent(job->hub->loop.heap, HEAP_INPUT, request.size);
    if (!job->decoded)
        return WEIR_NO_MEMORY;
    job_open(job, NULL, '{');
    weir_status status = dispatch(job);
    heap_free(job->hub->loop.heap, job->decoded);
    if (job->has_next) {
        job_open(job, "next", '"');
        job_print(job, "%" PRIu64 ".%" PRIu64, job->next[0], job->next[1]);
        job_close(job, '"');
    }
    job_print(job, "}\n");
    return status == WEIR_OK && job->is_starved ? WEIR_NO_MEMORY : status;
}

void admin_run(struct admin *admin, struct admin_call *call, span request)
{
    struct job job = job_of(admin, call);
    call->status = answer(&job, request);
    if (call->status != WEIR_OK)
        refuse(admin, call, call->status, job.fault.text);
    if (call->commit > store_committed(job.hub->store))
        list_append(&admin->waiting, &call->waiting);
    else
        call->answered(call);
}

void admin_write_metrics(struct admin *admin, struct admin_call *call)
{
    struct job job = job_of(admin, call);
    metrics_print(&job);
    call->status = job.is_starved ? WEIR_NO_MEMORY : WEIR_OK;
    if (job.is_starved)
        admin_release(admin, call);
    call->answered(call);
}

void admin_continue(struct admin *admin)
{
    const struct store *store = admin->server->router.hub.store;
    while (list_is_linked(&admin->waiting) && !list_is_empty(&admin->waiting)) {
        struct admin_call *call = OWNER_OF(admin->waiting.next, struct admin_call, waiting);
        if (call->commit > store_committed(store)) {
            if (store_failures(store) == 0)
                return;
            refuse(admin, call, WEIR_IO,
                   "the change is in force, but the store cannot be written, so a restart may "
                   "undo it");
        }
        list_remove(&call->waiting);
        call->answered(call);
    }
}

weir_status command_reload(struct job *job)
{
    return job->admin->reload(job->admin->context, &job->fault);
}

void admin_start(struct admin *admin)
{
    list_init(&admin->waiting);
    admin->started_ms = admin->server->router.hub.loop.now_ms;
    control_open(admin);
    metrics_start(admin);
}

void admin_stop(struct admin *admin)
{
    control_close(admin);
    metrics_stop(admin);
}
