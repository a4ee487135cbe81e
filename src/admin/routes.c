/* The commands that show where messages go. */
#include "admin/job.h"
#include "route/plan.h"

static void put_list(struct job *job, const char *key, size_t count,
                     void (*put_row)(struct job *, size_t index))
{
    job_open(job, key, '[');
    for (size_t i = 0; i < count; i++) {
        if (job_open_row(job)) {
            put_row(job, i);
            job_close(job, '}');
        }
    }
    job_close(job, ']');
}

/* The members that both lists of bridges have. Returns the backlog that it drains, if any. */
static struct backlog *put_bridge(struct job *job, const struct bridge_status *status)
{
    const struct config_bridge *config = status->config;
    struct backlog *backlog =
        config->queue == SIZE_MAX
            ? NULL
            : job->hub->queues[config->queue].sets[config->application_set].backlog;
    job_put_text(job, "name", config->name);
    job_put_text(job, "url", status->url);
    job_put_text(job, "state", status->state);
    job_put_text(job, "queue", backlog ? backlog->name : NULL);
    job_put_number(job, "received", status->counts.received);
    return backlog;
}

static void put_state_of_bridge(struct job *job, size_t index)
{
    struct bridge_status status = bridges_status(job->admin->bridges, index);
    struct backlog *backlog = put_bridge(job, &status);
    job_put_text(job, "reason", status.reason);
    job_put_text(job, "guarantee", status.guarantee);
    job_put_backlog(job, backlog);
    job_put_oldest(job, backlog);
    job_put_number(job, "in_flight", status.in_flight);
    job_put_number(job, "sent", status.counts.sent);
    job_put_number(job, "possible_repeats", status.counts.possible_repeats);
}

weir_status command_bridges(struct job *job)
{
    put_list(job, "bridges", job->admin->bridges->count, put_state_of_bridge);
    return WEIR_OK;
}

static bool may_feed(const struct config_divert *divert, const struct config_intake *intake)
{
    for (size_t i = 0; i < divert->to.count; i++) {
        if (filter_overlaps(template_filter(divert->to.items[i]), intake->filter))
            return true;
    }
    return false;
}

static void put_divert(struct job *job, size_t index)
{
    const struct rules *rules = &job->admin->server->router.rules;
    const struct rule *rule = &rules->all[job->hub->config.diverts.count - 1 - index];
    const struct config_divert *divert = rule->divert;
    job_put_text(job, "name", divert->name);
    job_put_topic(job, "from", divert->intake.filter);
    job_open(job, "to", '[');
    for (size_t i = 0; i < divert->to.count; i++)
        job_put_topic(job, NULL, template_filter(divert->to.items[i]));
    job_close(job, ']');
    job_put_flag(job, "is_exclusive", divert->is_exclusive);
    job_put_flag(job, "has_selector", divert->intake.selector != NULL);
    job_put_number(job, "steps", divert->transform.count);
    job_put_number(job, "count", rule->copy_count);
    job_open(job, "feeds", '[');
    job->effort += rules->count * divert->to.count;
    for (size_t i = rules->count; i-- > 0;) {
        const struct rule *other = &rules->all[i];
        if (other == rule || !may_feed(divert, other->intake))
            continue;
        job_open(job, NULL, '"');
        job_print(job, "%s:%s", other->queue ? "queue" : "divert",
                  other->queue ? other->queue->config->name : other->divert->name);
        job_close(job, '"');
    }
    job_close(job, ']');
}

static void put_queue(struct job *job, size_t index)
{
    const struct queue *queue = &job->hub->queues[index];
    const struct config_queue *config = queue->config;
    uint64_t most = 0;
    for (size_t i = 0; i < queue->set_count; i++)
        most = MAX(most, queue->sets[i].backlog->count);
    job_put_text(job, "name", config->name);
    job_put_topic(job, "topic", config->intake.filter);
    job_put_flag(job, "has_selector", config->intake.selector != NULL);
    job_open(job, "sets", '[');
    for (size_t i = 0; i < config->application_sets.count; i++)
        job_put_text(job, NULL, config->application_sets.items[i]);
    job_close(job, ']');
    job_put_number(job, "count", queue->sets[0].backlog->next);
    job_put_number(job, "messages", most);
}

static void put_route_of_bridge(struct job *job, size_t index)
{
    struct bridge_status status = bridges_status(job->admin->bridges, index);
    put_bridge(job, &status);
    job_open(job, "subscribe", '[');
    for (size_t i = 0; i < status.config->subscribe.count; i++)
        job_put_topic(job, NULL, status.config->subscribe.items[i].filter);
    job_close(job, ']');
    job_put_number(job, "count", status.counts.sent);
}

static void put_listener(struct job *job, size_t index)
{
    const struct config_listener *listener = &job->hub->config.listeners.items[index];
    job_put_text(job, "url", listener->url.text);
    job_put_text(job, "syntax", syntax_names[listener->syntax.kind]);
}

weir_status command_routes(struct job *job)
{
    const struct config *config = &job->hub->config;
    put_list(job, "listeners", config->listeners.count, put_listener);
    put_list(job, "diverts", config->diverts.count, put_divert);
    put_list(job, "queues", config->queues.count, put_queue);
    put_list(job, "bridges", job->admin->bridges->count, put_route_of_bridge);
    return WEIR_OK;
}
