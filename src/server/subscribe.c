/* SUBSCRIBE and UNSUBSCRIBE. */
#include "base/fault.h"
#include "server/client.h"
#include "session/retained.h"

static uint8_t refuse(weir_fault *fault, uint8_t reason, const char *why)
{
    fault_set(fault, WEIR_DENIED, "%s", why);
    return reason;
}

static uint8_t permit(struct hub *hub, struct session *session, const struct request *request,
                      weir_fault *fault)
{
    if (session->is_durable &&
        (store_failures(hub->store) > 0 || !entry_has_room(hub->store, request->text.size)) &&
        !subscription_find(hub, session, request))
        return refuse(fault, REASON_QUOTA_EXCEEDED, "the store cannot keep another subscription");
    if (session->is_durable && !hub_can_keep_more(hub) && !subscription_find(hub, session, request))
        return refuse(fault, REASON_QUOTA_EXCEEDED,
                      "memory is too full for another lasting subscription");
    if (request->set) {
        if (!queue_may_send(hub, request->set, session, NULL))
            return refuse(fault, REASON_NOT_AUTHORIZED, "the acl does not let it read this queue");
        /* Looking must not empty a queue. */
        if (request->set->is_bridged)
            return refuse(fault, REASON_NOT_AUTHORIZED, "a bridge drains this queue");
        if ((request->options & OPTION_QOS) == 0)
            return refuse(fault, REASON_IMPLEMENTATION_ERROR,
                          "a queue is read at QoS 1 or 2, as reading removes its messages");
        return REASON_SUCCESS;
    }
    if (hub->acl) {
        struct acl_verdict verdict =
            acl_check_filter(hub->acl, &session->identity, request->filter);
        if (!verdict.is_allowed) {
            hub_explain_denial(verdict, fault);
            return REASON_NOT_AUTHORIZED;
        }
    }
    if (hub->config.topics.is_declared_only && request->filter.data[0] != '$' &&
        !declared_has_match(&router_of(hub)->declared, request->filter))
        return refuse(fault, REASON_BAD_FILTER, "the filter matches no declared topic");
    return REASON_SUCCESS;
}

/* Whether the answer must wait for the store; then for which commit. */
static uint64_t commit_for(struct hub *hub, const struct session *session)
{
    return session->is_durable && store_failures(hub->store) == 0 ? store_promise(hub->store) : 0;
}

static uint8_t subscribe(struct hub *hub, struct session *session, const struct request *request,
                         weir_fault *fault)
{
    struct subscription *subscription = NULL;
    bool is_new = false;
    uint8_t reason = permit(hub, session, request, fault);
    if (reason == REASON_SUCCESS && hub->refresh_sys &&
        span_starts_with(request->filter, SPAN("$SYS/")))
        hub->refresh_sys(hub->sys_context);
    if (reason == REASON_SUCCESS)
        reason = subscription_add(hub, session, request, &subscription, &is_new, fault);
    if (reason != REASON_SUCCESS)
        return reason;
    /* [MQTT-3.3.1-9, -10, -11]; a shared subscription gets none. */
    bool wants_retained = !subscription->interest.is_member &&
                          !(request->options & OPTION_NO_RETAINED) &&
                          (is_new || !(request->options & OPTION_RETAINED_IF_NEW));
    if (wants_retained &&
        !retained_request(hub, subscription, request->filter, commit_for(hub, session))) {
        subscription_remove(hub, subscription);
        return refuse(fault, REASON_QUOTA_EXCEEDED, weir_status_text(WEIR_NO_MEMORY));
    }
    return request->options & OPTION_QOS;
}

static uint8_t unsubscribe(struct hub *hub, struct session *session, const struct request *request)
{
    struct subscription *subscription = subscription_find(hub, session, request);
    if (subscription)
        subscription_remove(hub, subscription);
    return subscription ? REASON_SUCCESS : REASON_NO_SUBSCRIPTION;
}

/* Gives the filter's reason code; REASON_PROTOCOL_ERROR is for the whole packet. */
static uint8_t handle_filter(struct hub *hub, struct client *client, enum packet_type type,
                             struct request request, weir_fault *fault)
{
    struct session *session = client->session;
    struct arena arena = {.heap = hub->loop.heap, .use = HEAP_TOPIC};
    /* So that a selector's name which has gone from the configuration can still be left. */
    request.is_stored = type == PACKET_UNSUBSCRIBE;
    uint8_t reason = request_parse(hub, &request, &arena, fault);
    if (reason == REASON_SUCCESS && request.share.size && (request.options & OPTION_NO_LOCAL))
        reason = REASON_PROTOCOL_ERROR; /* [MQTT-3.8.3-4] */
    if (session->is_bridged && request.share.size == 0)
        request.options |= OPTION_NO_LOCAL | OPTION_RETAIN_AS_PUBLISHED;
    if (reason == REASON_SUCCESS)
        reason = type == PACKET_SUBSCRIBE ? subscribe(hub, session, &request, fault)
                                          : unsubscribe(hub, session, &request);
    arena_release(&arena);
    if (REASON_IS_FAILURE(reason) && reason != REASON_PROTOCOL_ERROR)
        log_warning(&hub->loop, "client %.*s cannot %s %.*s: %s",
                    SPAN_ARG(session->identity.client_id),
                    type == PACKET_SUBSCRIBE ? "subscribe to" : "unsubscribe from",
                    SPAN_ARG(request.text), fault->text);
    return reason;
}

static void answer(struct hub *hub, struct client *client, enum packet_type type,
                   struct listing *listing, const char *why)
{
    struct channel *channel = &client->channel;
    char buffer[sizeof(weir_fault) + 3];
    if (client->wants_reason_strings) /* [MQTT-3.1.2-29] */
        listing->properties.bytes = client_reason_string(client, why, listing->items.size, buffer);
    struct writer writer = {0};
    listing_write(&writer, channel->version, type, listing);
    uint64_t commit = commit_for(hub, client->session);
    channel->holds_promise |= commit > 0;
    writer = channel_writer(hub, channel, writer.size, commit);
    listing_write(&writer, channel->version, type, listing);
}

void subscribe_handle(struct hub *hub, struct client *client, const struct frame *frame)
{
    struct channel *channel = &client->channel;
    struct listing listing;
    struct packet_fault fault;
    if (!listing_parse(frame, channel->version, &listing, &fault)) {
        channel_reject(hub, channel, frame, &fault);
        return;
    }
    char *reasons = heap_alloc_urgent(hub->loop.heap, HEAP_OUTPUT, listing.count);
    if (!reasons) {
        channel_fail(hub, channel, WEIR_NO_MEMORY);
        return;
    }
    struct request request = {
        .syntax = &channel->syntax,
        .identifier = properties_number(&listing.properties, PROPERTY_SUBSCRIPTION_ID, 0)};
    properties_find_user(listing.properties.bytes, SPAN("selector"), &request.selector);

    weir_fault first = {""};
    uint8_t reason = REASON_SUCCESS;
    struct reader reader = reader_of(listing.items);
    for (size_t i = 0; i < listing.count && reason != REASON_PROTOCOL_ERROR; i++) {
        weir_fault why;
        request.text = read_sized(&reader);
        request.options = frame->type == PACKET_SUBSCRIBE ? read_u8(&reader) : 0;
        reason = handle_filter(hub, client, frame->type, request, first.text[0] ? &why : &first);
        reasons[i] = (char)reason;
    }
    if (reason == REASON_PROTOCOL_ERROR)
        channel_reject(hub, channel, frame,
                       &(struct packet_fault){reason, "no local", "is set on a shared subscription",
                                              (size_t)(reader.at - frame->body.data)});
    else
        answer(hub, client, frame->type == PACKET_SUBSCRIBE ? PACKET_SUBACK : PACKET_UNSUBACK,
               &(struct listing){.id = listing.id, .items = {reasons, listing.count}}, first.text);
    heap_free(hub->loop.heap, reasons);
}
