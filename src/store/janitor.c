/* Gets disk space back. It looks only at segments that a start would not replay, whose entries are
 * all superseded; removes those with no live message; and has sparse ones rewritten. */
#include "store/private.h"

enum {
    LOOK_AFTER_MS = 500,
    /* A segment that is being drained will soon be dead, so rewriting it would only wear flash. */
    QUIET_MS = 10000,
    SMALL_DIVISOR = 8, /* this many small segments fit in one, and are merged when they meet */
    PROBE_STEPS = 4096,
};

/* Adds what is alive of one extent to the survey. Only `is_dead` has to be exact. */
static void survey_extent(struct segment *survey, struct backlog *backlog,
                          const struct extent *extent, bool freezes, uint64_t *largest_bytes)
{
    uint64_t first = MAX(extent->first, backlog->floor);
    if (first >= extent->end)
        return;
    uint64_t marks = pages_count_done(backlog, first, extent->end, freezes);
    survey->marks += (uint32_t)marks;
    if (marks == extent->end - first)
        return;
    uint64_t present = MIN(extent->count, extent->end - first);
    uint64_t live = present - MIN(present, marks);
    survey->is_dead = false;
    survey->live_bytes += (uint32_t)(extent->share_bytes * live / extent->count);
    *largest_bytes = MAX(*largest_bytes, extent->bytes * live / extent->count);
}

weir_status janitor_survey(struct store *store, struct segment *segment, bool freezes)
{
    struct segment survey = {.is_dead = true};
    uint64_t largest_bytes = 0;
    for (uint32_t i = 0; segment->index_offset && i < segment->index_count; i++) {
        uint64_t id = 0;
        struct extent extent;
        weir_status status = index_read(store, segment, i, &id, &extent);
        if (status != WEIR_OK && status != WEIR_DAMAGED)
            return status;
        struct backlog *backlog = status == WEIR_OK ? backlog_find(store, id) : NULL;
        if (backlog)
            survey_extent(&survey, backlog, &extent, freezes, &largest_bytes);
    }
    uint32_t live_bytes = (uint32_t)MIN(MAX(survey.live_bytes, largest_bytes), segment->end);
    if (segment->index_offset == 0) {
        survey.is_dead = false;
        live_bytes = segment->end;
    }
    if (live_bytes != segment->live_bytes)
        segment->changed_ms = store->loop->now_ms;
    segment->live_bytes = live_bytes;
    segment->marks = survey.marks;
    segment->is_dead = survey.is_dead;
    return WEIR_OK;
}

/* How many segments, from the first, are the janitor's. */
static uint32_t old_count(const struct store *store)
{
    return sorted_lower_bound(&store->segments, store->durable_replay_from);
}

static bool is_sparse(const struct store *store, const struct segment *segment)
{
    /* What a rewritten segment has besides messages must not make it look sparse again. */
    uint32_t messages_end = segment->index_offset - MIN(segment->index_offset, 256);
    uint32_t dead_bytes = messages_end - MIN(segment->live_bytes, messages_end);
    return dead_bytes > segment->end / (store_is_short(store) ? 8 : 2);
}

static bool is_small(const struct store *store, const struct segment *segment)
{
    return segment->end <= store->segment_bytes / SMALL_DIVISOR;
}

/* How many segments from `first` are of a kind and would fit in one. */
static size_t run_length(const struct store *store, uint32_t first,
                         bool (*is_of_kind)(const struct store *, const struct segment *))
{
    uint64_t live_bytes = 0;
    uint32_t at = first;
    for (; at < old_count(store) && at - first < MERGE_MAX; at++) {
        live_bytes += segment_at(store, at)->live_bytes;
        if (!is_of_kind(store, segment_at(store, at)) ||
            (at > first && live_bytes > store->segment_bytes))
            break;
    }
    return at - first;
}

static bool is_dead(const struct store *store, const struct segment *segment)
{
    (void)store;
    return segment->is_dead;
}

/* Early enough that a burst is not refused for room that was only waiting to be reclaimed. */
static bool is_filling(const struct store *store)
{
    return store_is_short(store) || store->used_bytes > store_capacity_bytes(store) / 4 * 3;
}

/* Returns how many segments from `*first` to compact into one; 0 if none should be. */
static size_t choose(struct store *store, uint32_t *first)
{
    uint32_t count = old_count(store);
    for (*first = 0; *first < count; ++*first) {
        if (segment_at(store, *first)->is_dead)
            return run_length(store, *first, is_dead);
    }
    uint32_t most_marked = 0;
    for (*first = 0; *first < count; ++*first) {
        const struct segment *segment = segment_at(store, *first);
        if (segment->damage_end > 0 || segment->index_offset == 0)
            return 1;
        if (is_sparse(store, segment)) {
            if (is_filling(store) || store->loop->now_ms - segment->changed_ms >= QUIET_MS)
                return run_length(store, *first, is_sparse);
            if (!timer_is_armed(&store->janitor_timer))
                loop_after(store->loop, &store->janitor_timer, QUIET_MS);
        } else if (run_length(store, *first, is_small) >= SMALL_DIVISOR) {
            return run_length(store, *first, is_small);
        }
        if (segment->marks > segment_at(store, most_marked)->marks)
            most_marked = *first;
    }
    *first = most_marked;
    return count > 0 && pages_are_too_many(store) && segment_at(store, most_marked)->marks > 0;
}

/* How many of a run a full disk has room to copy. Trying more would only wear it. */
static size_t trim_to_room(struct store *store, uint32_t first, size_t count)
{
    if (!store->spare.has_failed)
        return count;
    uint64_t free_bytes = store_free_bytes(store);
    uint64_t needed_bytes = 0;
    for (uint32_t i = 0; i < count; i++) {
        const struct segment *segment = segment_at(store, first + i);
        needed_bytes += segment->is_dead ? 0 : segment->live_bytes + 1;
        if (needed_bytes + needed_bytes / 8 > free_bytes)
            return i;
    }
    return count;
}

/* A floor can be left below messages that are no longer on the disk; looking raises it. */
static void probe_floors(struct store *store)
{
    for (uint32_t i = 0; i < store->backlogs.count; i++) {
        struct backlog *backlog = store->backlogs.items[i].value;
        if (backlog->pages.count > 0 && !backlog_is_claimed(backlog, backlog->floor))
            backlog_oldest(backlog, &(size_t){PROBE_STEPS}, &(struct stored){0});
    }
}

/* Surveys one segment a turn; after the last, starts whatever is most worth doing. */
static void step(struct loop *loop, struct task *task)
{
    struct store *store = OWNER_OF(task, struct store, janitor);
    if (store->is_stopping || !store->is_started)
        return;
    if (store->compaction.stage != COMPACTION_IDLE) {
        compaction_continue(store);
        return;
    }
    if (store->surveyed_to == 0)
        probe_floors(store);
    uint32_t at = sorted_lower_bound(&store->segments, store->surveyed_to);
    if (at < old_count(store)) {
        struct segment *segment = segment_at(store, at);
        if (janitor_survey(store, segment, false) != WEIR_OK)
            janitor_notice(store);
        store->surveyed_to = segment->name.number + 1;
        loop_yield(loop, task);
        return;
    }
    size_t count = choose(store, &at);
    count = trim_to_room(store, at, count);
    if (count > 0) {
        compaction_start(store, at, count);
    } else {
        store->surveyed_to = 0;
        store->options.progress(store->options.context);
    }
}

static void look(struct loop *loop, struct timer *timer)
{
    (void)loop;
    janitor_wake(OWNER_OF(timer, struct store, janitor_timer));
}

void janitor_init(struct store *store)
{
    store->janitor.run = step;
    store->janitor_timer.expire = look;
    store->compaction.file = WEIR_NO_HANDLE;
}

void janitor_notice(struct store *store)
{
    struct timer *timer = &store->janitor_timer;
    uint64_t delay_ms = store_is_short(store) ? LOOK_AFTER_MS / 50 : LOOK_AFTER_MS;
    if (!timer_is_armed(timer) || timer->due_ms > store->loop->now_ms + delay_ms)
        loop_after(store->loop, timer, delay_ms);
}

void janitor_wake(struct store *store)
{
    if (!list_is_linked(&store->janitor.node))
        loop_yield(store->loop, &store->janitor);
}
