/* The commands that show the broker as a whole, and its clients. */
#include "admin/job.h"

enum {
    LARGEST_COUNT = 5
};

static void put_largest_backlogs(struct job *job)
{
    const struct sorted *kept = &job->hub->kept_sessions;
    const struct flow *largest[LARGEST_COUNT + 1] = {0};
    for (uint32_t i = 0; i < kept->count; i++) {
        const struct flow *flow = ((struct session *)kept->items[i].value)->flow;
        if (flow->carrier || !flow->backlog || flow->backlog->count == 0)
            continue;
        size_t at = LARGEST_COUNT;
        for (;
             at > 0 && (!largest[at - 1] || largest[at - 1]->backlog->bytes < flow->backlog->bytes);
             at--)
            largest[at] = largest[at - 1];
        largest[at] = flow;
    }
    job_open(job, "backlogs", '[');
    for (size_t i = 0; i < LARGEST_COUNT && largest[i]; i++) {
        job_open(job, NULL, '{');
        job_put_span(job, "client_id", largest[i]->session->identity.client_id);
        job_put_flag(job, "is_connected", largest[i]->session->channel != NULL);
        job_put_backlog(job, largest[i]->backlog);
        job_close(job, '}');
    }
    job_close(job, ']');
}

weir_status command_status(struct job *job)
{
    job_put_text(job, "version", WEIR_VERSION);
    job_put_text(job, "data_dir", job->hub->config.data_dir);
    job_put_flag(job, "is_store_short", store_is_short(job->hub->store));
    job_put_number(job, "store_failures", store_failures(job->hub->store));
    metrics_put(job);
    put_largest_backlogs(job);
    return WEIR_OK;
}

static void put_client(struct job *job, const struct session *session)
{
    const struct channel *channel = session->channel;
    const struct flow *flow = session->flow;
    span username = session->identity.username;
    char peer[LINK_PEER_BYTES];
    if (channel)
        link_peer(&job->hub->loop, &channel->link, peer);
    job_open(job, NULL, '{');
    job_put_span(job, "client_id", session->identity.client_id);
    job_put_span(job, "username", username.size > 0 ? username : (span){0});
    job_put_text(job, "address", channel ? peer : NULL);
    job_put_text(job, "protocol",
                 !channel                         ? NULL
                 : channel->version == MQTT_5     ? "5"
                 : channel->version == MQTT_3_1_1 ? "3.1.1"
                                                  : "3.1");
    job_put_flag(job, "is_connected", channel != NULL);
    job_put_flag(job, "is_durable", session->is_durable);
    job_put_number(job, "subscriptions", session->subscription_count);
    job_put_number(job, "in_flight", flow ? flow->outbox.count : 0);
    job_put_backlog(job, flow ? flow->backlog : NULL);
    job_close(job, '}');
}

/* Buckets are counted from the high bit down, an order that survives the table's doubling; so a
 * client that is there throughout is listed once. */
weir_status command_clients(struct job *job)
{
    const struct table *table = &job->hub->sessions;
    uint32_t bucket = (uint32_t)job->after[0];
    job_open(job, "clients", '[');
    do {
        for (struct table_node *node = table_bucket(table, bucket); node; node = node->next)
            put_client(job, OWNER_OF(node, struct session, node));
        uint32_t bit = table->mask / 2 + 1;
        for (; bucket & bit; bit /= 2)
            bucket ^= bit;
        bucket = bit ? bucket | bit : 0;
    } while (bucket != 0 && !job_is_page_full(job));
    job_close(job, ']');
    if (bucket != 0)
        job_put_next(job, bucket, 0);
    return WEIR_OK;
}

weir_status command_kick(struct job *job)
{
    span id = job_argument(job, "id");
    struct session *session = session_find(job->hub, id);
    if (!session || !session->channel)
        return fault_set(&job->fault, WEIR_NOT_FOUND, "client %.*s is not connected", SPAN_ARG(id));
    server_kick(job->admin->server, session);
    return WEIR_OK;
}
