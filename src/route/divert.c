/* Diverts: making copies of a message for other topics. */
#include "route/plan.h"

#define ORIGINAL_TOPIC SPAN("weir-original-topic")

enum {
    COPIES_MAX = 4096 /* of one publish; diverts that feed each other multiply without it */
};

static bool has_passed(const struct copy *copy, const struct rule *rule)
{
    while (copy && copy->divert != rule)
        copy = copy->parent;
    return copy != NULL;
}

static void add_copy(struct plan *plan, const struct rule *rule, const struct message *message,
                     bool is_dead_letter)
{
    struct whole_copy {
        struct copy copy;
        struct message message;
    } *whole = NULL;
    if (++plan->copy_count > COPIES_MAX)
        plan_refuse(plan, REASON_IMPLEMENTATION_ERROR, "too many copies, by divert",
                    span_of(rule->divert->name));
    else if (!(whole = arena_alloc(&plan->router->scratch, sizeof *whole)))
        plan_refuse_for_memory(plan);
    if (!whole)
        return;
    whole->message = *message;
    whole->copy = (struct copy){.message = &whole->message,
                                .parent = plan->copy,
                                .divert = rule,
                                .is_dead_letter = is_dead_letter};
    plan->last = plan->last->next = &whole->copy;
}

/* The property keeps the topic that it was published to, as the configuration would spell it. */
static bool note_former_topic(struct plan *plan, struct message *message)
{
    struct arena *scratch = &plan->router->scratch;
    span topic = message->topic;
    char *former = arena_alloc(scratch, message->former_topics.size + 2 * topic.size + 1);
    if (!former)
        return false;
    char *end = span_copy(span_copy(former, message->former_topics), topic);
    *end++ = '\0';
    message->former_topics = (span){former, (size_t)(end - former)};
    if (plan->copy->parent)
        return true;
    syntax_swap(&plan->router->hub.config.syntax, topic, end);
    return message_set_property(message, ORIGINAL_TOPIC, &(span){end, topic.size}, scratch);
}

static void send_on(struct plan *plan, const struct rule *rule, struct message *message,
                    const struct template_values *values)
{
    for (size_t i = 0; i < rule->divert->to.count; i++) {
        weir_status status = template_render(rule->divert->to.items[i], values,
                                             &plan->router->scratch, &message->topic);
        if (status == WEIR_OK)
            add_copy(plan, rule, message, false);
        else if (status == WEIR_NO_MEMORY)
            plan_refuse_for_memory(plan);
        else
            plan_refuse(plan, REASON_BAD_TOPIC, "an empty or overlong topic from divert",
                        span_of(rule->divert->name));
    }
}

static bool is_replay(const struct plan *plan)
{
    return plan->origin->divert && !plan->copy->parent;
}

static void fire(struct plan *plan, const struct rule *rule)
{
    struct router *router = plan->router;
    const struct message *original = plan->copy->message;
    struct captures captures;
    filter_matches(rule->intake->filter, original->topic, &captures);
    const struct template_values values = {original->topic, &captures, original->client_id,
                                           original->username, router->hub.loop.wall_ms};
    struct message message = *original;
    const char *cause = NULL;
    enum transform_outcome outcome = TRANSFORM_PASS;
    if (!is_replay(plan) && !note_former_topic(plan, &message))
        outcome = TRANSFORM_NO_MEMORY;
    else if (rule->transform)
        outcome = transform_apply(rule->transform, &message, &values, &router->scratch,
                                  &plan->notes, &cause);

    plan_trace(plan, rule,
               outcome == TRANSFORM_HOLD_BACK     ? "fires, but its transform holds the copy back"
               : outcome == TRANSFORM_DEAD_LETTER ? "fires, but its transform makes a dead letter"
               : rule->divert->is_exclusive       ? "fires, and takes the message"
                                                  : "fires, and sends a copy");
    if (outcome == TRANSFORM_PASS)
        send_on(plan, rule, &message, &values);
    else if (outcome == TRANSFORM_HOLD_BACK)
        router->hub.loop.counters[COUNTER_FILTERED]++;
    else if (outcome == TRANSFORM_DEAD_LETTER && is_replay(plan))
        *plan->origin->cause = cause;
    else if (outcome == TRANSFORM_DEAD_LETTER &&
             queue_mark_dead_letter(&message, cause, &router->scratch))
        add_copy(plan, rule, &message, true);
    else
        plan_refuse_for_memory(plan);
}

static bool fire_all(struct plan *plan, bool are_exclusive)
{
    const struct vector *matches = &plan->router->matches;
    bool has_fired = false;
    for (uint32_t i = 0; i < matches->count && plan->copy_count <= COPIES_MAX; i++) {
        const struct rule *rule = ((struct rule **)matches->items)[i];
        if (!rule->divert || rule->divert->is_exclusive != are_exclusive)
            continue;
        if (has_passed(plan->copy, rule)) {
            plan_trace(plan, rule, "no: the message has passed it already");
        } else if (plan_is_taken(plan, rule)) {
            fire(plan, rule);
            has_fired = true;
        }
    }
    return has_fired;
}

bool plan_diverts(struct plan *plan)
{
    if (is_replay(plan)) {
        fire(plan, plan->origin->divert);
        return true;
    }
    if (plan->router->matches.count == 0)
        return false;
    if (fire_all(plan, true))
        return true;
    fire_all(plan, false);
    return false;
}
