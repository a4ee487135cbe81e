#include "session/subscription.h"

#include "base/fault.h"
#include "base/utf8.h"
#include "session/queue.h"
#include "session/retained.h"

enum {
    NODE_BYTES = 80 /* about what a level costs in the tree */
};

/* Records ------------------------------------------------------------------------------------- */

static void save(const struct entry *entry, struct writer *writer)
{
    const struct subscription_details *details =
        OWNER_OF(entry, const struct subscription_details, entry);
    const struct syntax *syntax = &details->syntax;
    write_varint(writer, details->session_id);
    write_u8(writer, syntax->kind);
    write_bytes(writer,
                (span){(char[]){syntax->separator, syntax->one_level, syntax->all_levels}, 3});
    write_counted(writer, details->filter);
    if (entry->is_retired)
        return;
    write_u8(writer, details->subscription->interest.options);
    write_varint(writer, details->subscription->interest.identifier);
    write_bytes(writer, details->selector);
}

static void release(struct loop *loop, struct entry *entry)
{
    heap_free(loop->heap, OWNER_OF(entry, struct subscription_details, entry));
}

static const struct entry_kind kind = {RECORD_SUBSCRIPTION, save, release};

/* The tree ------------------------------------------------------------------------------------ */

static void join_ring(struct hub *hub, struct tree_node *node, struct interest *interest)
{
    struct interest *first = tree_value(node);
    if (first) {
        list_append(&first->ring, &interest->ring);
    } else {
        list_init(&interest->ring);
        tree_set_value(hub->subscriptions, node, interest);
    }
}

static void leave_ring(struct hub *hub, struct tree_node *node, struct interest *interest)
{
    struct interest *next = OWNER_OF(interest->ring.next, struct interest, ring);
    list_remove(&interest->ring);
    if (tree_value(node) == interest)
        tree_set_value(hub->subscriptions, node, next == interest ? NULL : next);
}

static struct group *find_group(const struct tree_node *node, span name)
{
    struct interest *first = node ? tree_value(node) : NULL;
    for (struct interest *at = first; at; at = interest_next(first, at)) {
        struct group *group = OWNER_OF(at, struct group, interest);
        if (at->is_group && span_equal(group->name, name))
            return group;
    }
    return NULL;
}

static struct group *open_group(struct hub *hub, struct tree_node *node, span name)
{
    struct group *group = find_group(node, name);
    if (group)
        return group;
    group = heap_alloc(hub->loop.heap, HEAP_TOPIC, sizeof *group + name.size);
    if (!group) {
        tree_set_value(hub->subscriptions, node, tree_value(node));
        return NULL;
    }
    *group = (struct group){
        .interest.is_group = true, .name = {(char *)(group + 1), name.size}, .node = node};
    span_copy((char *)(group + 1), name);
    list_init(&group->members);
    join_ring(hub, node, &group->interest);
    return group;
}

static bool attach(struct hub *hub, struct subscription *subscription,
                   const struct request *request)
{
    struct group *group = request->set;
    if (!group) {
        struct tree_node *node = tree_insert(hub->subscriptions, request->filter);
        if (node && request->share.size == 0) {
            subscription->node = node;
            join_ring(hub, node, &subscription->interest);
            return true;
        }
        group = node ? open_group(hub, node, request->share) : NULL;
    }
    if (!group)
        return false;
    subscription->group = group;
    subscription->interest.is_member = true;
    list_append(&group->members, &subscription->interest.ring);
    if (request->set)
        list_append(&subscription->session->flow->consumers, &subscription->details->consumer);
    return true;
}

static void detach(struct hub *hub, struct subscription *subscription)
{
    if (!subscription->interest.is_member) {
        leave_ring(hub, subscription->node, &subscription->interest);
        return;
    }
    struct group *group = subscription->group;
    list_remove(&subscription->interest.ring);
    if (group->queue) {
        list_remove(&subscription->details->consumer);
    } else if (list_is_empty(&group->members)) {
        leave_ring(hub, group->node, &group->interest);
        heap_free(hub->loop.heap, group);
    }
}

/* Finding ------------------------------------------------------------------------------------- */

static bool is_same(const struct subscription *subscription, const struct session *session,
                    const void *place, const struct request *request)
{
    const struct subscription_details *details = subscription->details;
    const void *own =
        subscription->interest.is_member ? (void *)subscription->group : (void *)subscription->node;
    return subscription->session == session && own == place &&
           span_equal(details ? (span){details->filter.data, details->prefix_size} : SPAN(""),
                      (span){request->text.data, request->prefix_size});
}

/* It is in two lists, and either may be long; walking both together costs only the shorter. */
struct subscription *subscription_find(struct hub *hub, struct session *session,
                                       const struct request *request)
{
    struct tree_node *node = request->set ? NULL : tree_find(hub->subscriptions, request->filter);
    struct group *group = request->share.size ? find_group(node, request->share) : request->set;
    struct interest *first = node && !request->share.size ? tree_value(node) : NULL;
    if (!group && !first)
        return NULL;
    const void *place = group ? (void *)group : (void *)node;
    const struct list *start = group ? &group->members : &first->ring;
    const struct list *peer = start;
    LIST_EACH (own, &session->subscriptions) {
        struct subscription *subscription = OWNER_OF(own, struct subscription, in_session);
        if (is_same(subscription, session, place, request))
            return subscription;
        peer = peer->next;
        subscription = OWNER_OF(peer, struct subscription, interest.ring);
        if (!(group && peer == start) && !subscription->interest.is_group &&
            is_same(subscription, session, place, request))
            return subscription;
        if (peer == start)
            break;
    }
    return NULL;
}

struct subscription *subscription_to_queue(const struct session *session, const struct group *set)
{
    LIST_EACH (node, &session->flow->consumers) {
        struct subscription *subscription =
            OWNER_OF(node, struct subscription_details, consumer)->subscription;
        if (subscription->group == set)
            return subscription;
    }
    return NULL;
}

struct terms subscription_terms(const struct subscription *subscription,
                                const struct message *message,
                                char identifier[IDENTIFIER_BYTES_MAX])
{
    struct terms terms = {0};
    if (!subscription)
        return terms;
    const struct interest *interest = &subscription->interest;
    terms_widen(&terms, subscription, message);
    if (interest->is_member && subscription->group->queue)
        terms.qos = interest->options & OPTION_QOS;
    struct writer writer = {identifier, 0};
    if (interest->identifier)
        property_write_number(&writer, PROPERTY_SUBSCRIPTION_ID, interest->identifier);
    terms.identifiers = (span){identifier, writer.size};
    return terms;
}

/* Adding and removing ------------------------------------------------------------------------- */

static void destroy(struct hub *hub, struct subscription *subscription, bool is_recorded)
{
    struct session *session = subscription->session;
    retained_cancel(hub, subscription);
    detach(hub, subscription);
    list_remove(&subscription->in_session);
    session->subscription_count--;
    hub->subscription_count--;
    session->charged_bytes -= subscription->charged_bytes;
    if (subscription->details && !is_recorded)
        entry_forget(hub->store, &subscription->details->entry);
    if (subscription->details)
        entry_retire(hub->store, &subscription->details->entry);
    heap_free(hub->loop.heap, subscription->selector);
    heap_free(hub->loop.heap, subscription);
}

void subscription_remove(struct hub *hub, struct subscription *subscription)
{
    destroy(hub, subscription, true);
}

void subscriptions_free(struct hub *hub, struct session *session)
{
    LIST_EACH (node, &session->subscriptions)
        destroy(hub, OWNER_OF(node, struct subscription, in_session), false);
}

static bool add_details(struct hub *hub, struct subscription *subscription,
                        const struct request *request)
{
    struct session *session = subscription->session;
    if (!session->is_durable && !request->set && request->prefix_size == 0)
        return true;
    if (request->set && !session_keep(hub, session, 0))
        return false;
    struct subscription_details *details = heap_alloc(
        hub->loop.heap, HEAP_TOPIC, sizeof *details + request->text.size + request->selector.size);
    if (!details)
        return false;
    char *filter = (char *)(details + 1);
    char *selector = span_copy(filter, request->text);
    span_copy(selector, request->selector);
    *details = (struct subscription_details){.subscription = subscription,
                                             .entry.kind = &kind,
                                             .session_id = session->flow ? session->flow->id : 0,
                                             .syntax = *request->syntax,
                                             .prefix_size = request->prefix_size,
                                             .filter = {filter, request->text.size},
                                             .selector = {selector, request->selector.size}};
    subscription->details = details;
    return true;
}

static size_t cost_of(const struct request *request, const struct selector *selector)
{
    size_t size_bytes = sizeof(struct subscription) + sizeof(struct subscription_details) +
                        2 * request->text.size + request->selector.size +
                        selector_size_bytes(selector);
    for (span rest = request->filter; rest.size > 0; span_cut(&rest, '/'))
        size_bytes += NODE_BYTES;
    return size_bytes;
}

static struct subscription *create(struct hub *hub, struct session *session,
                                   const struct request *request)
{
    struct subscription *subscription =
        heap_alloc(hub->loop.heap, HEAP_TOPIC, sizeof *subscription);
    if (!subscription)
        return NULL;
    *subscription = (struct subscription){
        .interest = {.options = request->options, .identifier = request->identifier},
        .session = session};
    if (add_details(hub, subscription, request) && attach(hub, subscription, request)) {
        list_append(&session->subscriptions, &subscription->in_session);
        session->subscription_count++;
        hub->subscription_count++;
        return subscription;
    }
    heap_free(hub->loop.heap, subscription->details);
    heap_free(hub->loop.heap, subscription);
    return NULL;
}

static bool is_unchanged(const struct subscription *subscription, const struct request *request)
{
    const struct subscription_details *details = subscription->details;
    return details && subscription->interest.options == request->options &&
           subscription->interest.identifier == request->identifier &&
           span_equal(details->selector, request->selector) &&
           memcmp(&details->syntax, request->syntax, sizeof details->syntax) == 0;
}

uint8_t subscription_add(struct hub *hub, struct session *session, const struct request *request,
                         struct subscription **added, bool *is_new, weir_fault *fault)
{
    struct subscription *old = *added = subscription_find(hub, session, request);
    *is_new = !old;
    if (old && is_unchanged(old, request)) /* as at every reconnection; it writes nothing */
        return REASON_SUCCESS;
    struct selector *selector = NULL;
    weir_status status = selector_compile(hub->loop.heap, HEAP_TOPIC, request->selector,
                                          request->syntax, &selector, fault);
    if (status != WEIR_OK) {
        fault_set(fault, status, "selector: %s", fault->text);
        return status == WEIR_NO_MEMORY ? REASON_QUOTA_EXCEEDED : REASON_BAD_FILTER;
    }
    size_t cost_bytes = request->is_stored ? 0 : cost_of(request, selector);
    bool is_allowed = request->is_stored ||
                      ((old || session->subscription_count < hub->config.max_subscriptions) &&
                       session_charge(hub, session, cost_bytes));
    *added = is_allowed ? create(hub, session, request) : NULL;
    if (!*added) {
        session->charged_bytes -= is_allowed ? (uint32_t)cost_bytes : 0;
        heap_free(hub->loop.heap, selector);
        fault_set(fault, WEIR_LIMIT, "%s",
                  is_allowed ? weir_status_text(WEIR_NO_MEMORY)
                             : "the client is at max_subscriptions, or its share of memory");
        return REASON_QUOTA_EXCEEDED;
    }
    (*added)->selector = selector;
    (*added)->charged_bytes = (uint32_t)cost_bytes;
    if (old) {
        retained_hand_over(old, *added);
        destroy(hub, old, !request->is_stored);
    }
    if (session->is_durable && !request->is_stored)
        entry_touch(hub->store, &(*added)->details->entry);
    return REASON_SUCCESS;
}

void subscriptions_reselect(struct hub *hub, struct session *session)
{
    LIST_EACH (node, &session->subscriptions) {
        struct subscription *old = OWNER_OF(node, struct subscription, in_session);
        const struct subscription_details *details = old->details;
        if (!details || details->prefix_size == 0)
            continue;
        struct request request = {.text = details->filter,
                                  .syntax = &details->syntax,
                                  .options = old->interest.options,
                                  .identifier = old->interest.identifier,
                                  .selector = details->selector,
                                  .is_stored = true};
        weir_fault fault;
        arena_reset(&hub->scratch);
        uint8_t reason = request_parse(hub, &request, &hub->scratch, &fault);
        request.is_stored = false; /* so that a change is recorded */
        if (reason == REASON_SUCCESS)
            reason = subscription_add(hub, session, &request, &old, &(bool){0}, &fault);
        if (reason != REASON_SUCCESS)
            log_warning(&hub->loop, "client %.*s keeps its old selector for %.*s: %s",
                        SPAN_ARG(session->identity.client_id), SPAN_ARG(request.text), fault.text);
    }
}

weir_status subscription_replay(struct hub *hub, const struct record *record)
{
    struct reader reader = reader_of(record->body);
    uint64_t id = read_varint(&reader);
    struct syntax syntax;
    syntax.kind = read_u8(&reader);
    syntax.separator = (char)read_u8(&reader);
    syntax.one_level = (char)read_u8(&reader);
    syntax.all_levels = (char)read_u8(&reader);
    struct request request = {.text = read_counted(&reader), .syntax = &syntax, .is_stored = true};
    bool is_retired = reader.left == 0;
    request.options = read_u8(&reader);
    request.identifier = (uint32_t)read_varint(&reader);
    request.selector = read_rest(&reader);
    if (!session_is_client_id(id) || request.identifier > MQTT_BODY_MAX ||
        (request.options & OPTION_QOS) > 2 || !utf8_is_text(request.text))
        return WEIR_DAMAGED;
    struct session *session = session_recall(hub, id);

    weir_fault fault;
    arena_reset(&hub->scratch);
    uint8_t reason =
        session ? request_parse(hub, &request, &hub->scratch, &fault) : REASON_QUOTA_EXCEEDED;
    if (reason == REASON_SUCCESS && request.set && request.set->is_bridged)
        reason = REASON_NOT_AUTHORIZED;
    struct subscription *subscription = NULL;
    if (reason == REASON_SUCCESS && !is_retired)
        reason = subscription_add(hub, session, &request, &subscription, &(bool){0}, &fault);
    else if (reason == REASON_SUCCESS && (subscription = subscription_find(hub, session, &request)))
        destroy(hub, subscription, false);
    if (reason == REASON_QUOTA_EXCEEDED)
        return WEIR_NO_MEMORY;
    if (reason == REASON_SUCCESS && !is_retired)
        entry_place(hub->store, &subscription->details->entry, record);
    else if (!is_retired)
        log_warning(&hub->loop, "a stored subscription to %.*s no longer fits the configuration",
                    SPAN_ARG(request.text));
    return WEIR_OK;
}
