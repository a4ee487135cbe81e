/* The commands on declared topics. */
#include "admin/job.h"
#include "base/utf8.h"

static weir_status change(struct job *job,
                          weir_status (*apply)(struct declared *, span name, weir_fault *))
{
    const struct syntax *syntax = &job->hub->config.syntax;
    span name = job_argument(job, "name");
    const char *why = utf8_is_text(name) ? syntax_check_name(syntax, name) : "holds a NUL";
    if (why)
        return fault_set(&job->fault, WEIR_INVALID, "the topic %s", why);
    syntax_swap(syntax, name, job_bytes(job, name));
    weir_fault fault;
    weir_status status = apply(&job->admin->server->router.declared, name, &fault);
    syntax_swap(syntax, name, job_bytes(job, name));
    if (status != WEIR_OK)
        return fault_set(&job->fault, status, "topic %.*s %s", SPAN_ARG(name), fault.text);
    job->call->commit = store_commit(job->hub->store);
    return WEIR_OK;
}

weir_status command_topic_create(struct job *job)
{
    return change(job, declared_create);
}

weir_status command_topic_delete(struct job *job)
{
    return change(job, declared_delete);
}

static void put_matches(struct job *job, span filter)
{
    struct tree *tree = job->admin->server->router.declared.tree;
    struct tree_walk walk = {.filter = filter};
    job_put_span(job, "separator", (span){&job->hub->config.syntax.separator, 1});
    job_open(job, "topics", '[');
    for (struct tree_node *node;
         !job->has_next && (node = tree_walk_next(tree, &walk, &(size_t){SIZE_MAX})) != NULL;) {
        if (!job_open_row(job))
            continue;
        bool is_configured = false;
        span name = declared_name(node, &is_configured);
        size_t depth = 0;
        for (size_t i = 0; i < name.size; i++)
            depth += name.data[i] == '/';
        job_put_topic(job, "name", name);
        job_put_number(job, "depth", depth);
        job_put_flag(job, "is_configured", is_configured);
        job_close(job, '}');
    }
    job_close(job, ']');
    tree_walk_end(tree, &walk);
}

weir_status command_topic_list(struct job *job)
{
    put_matches(job, SPAN("#"));
    return WEIR_OK;
}

weir_status command_topic_lookup(struct job *job)
{
    span filter = job_argument(job, "filter");
    fault_set(&job->fault, WEIR_NOT_FOUND, "no declared topic matches %.*s", SPAN_ARG(filter));
    const char *why = filter.size == 0 ? "is empty"
                      : !utf8_is_text(filter)
                          ? "holds a NUL"
                          : syntax_read_filter(&job->hub->config.syntax, filter,
                                               job_bytes(job, filter), &filter.size);
    if (why)
        return fault_set(&job->fault, WEIR_INVALID, "the filter %s", why);
    put_matches(job, filter);
    return job->row > 0 ? WEIR_OK : WEIR_NOT_FOUND;
}
