/* A store on a simulated disk, with a plain model of what it should hold. */
#ifndef RIG_H
#define RIG_H

#include "sim/sim.h"
#include "store/backlog.h"
#include "support/suite.h"

enum {
    LINE_COUNT = 4,
    ITEMS_MAX = 30000,
    SETTING_COUNT = 24,
};

struct item {
    uint32_t serial; /* gives the message's bytes */
    uint32_t cost_bytes;
    enum {
        ITEM_WAITING,
        ITEM_CLAIMED,
        ITEM_DONE
    } state;
    uint64_t finished_in; /* the value of `syncs` then */
};

/* A backlog, and its messages by ordinal. */
struct line {
    struct backlog *backlog;
    uint64_t id;
    struct cursor cursors[2];
    struct cursor fetching;
    uint64_t next;
    uint64_t synced_next;
    uint64_t first; /* all before it are done */
    uint64_t count;
    uint64_t bytes;
    bool may_overcount; /* as the store may after a power cut */
    struct item items[ITEMS_MAX];
};

/* A number that is kept as an entry; 0 while there is none. */
struct setting {
    struct kept *kept;
    uint32_t version;
    uint32_t synced_version;
    bool was_absent; /* at or since the last sync */
};

struct rig {
    struct sim_world *world;
    struct sim_node *node;
    struct store_options options;
    void *region;
    struct loop loop;
    struct store *store;
    uint64_t syncs;
    uint32_t serial;
    struct line lines[LINE_COUNT];
    struct setting settings[SETTING_COUNT];
};

static inline uint64_t pick(struct rig *rig, uint64_t bound)
{
    return sim_random(rig->world, bound);
}

/* lines.c */
/* Gives the line a new, empty backlog. */
void line_renew(struct rig *, struct line *);
/* After a start: checks that the backlogs hold all that they must, and no more than they may. */
void lines_recover(struct rig *, bool was_clean);
/* To the lines whose bits are set. Returns false if the store has no room. */
bool lines_append(struct rig *, unsigned mask);
/* Each of these takes few steps at a time, and checks the answer. */
bool line_read(struct rig *, struct line *, struct cursor *, struct stored *);
void line_fetch(struct rig *, struct line *, uint64_t ordinal);
bool line_oldest(struct rig *, struct line *, struct stored *);
void line_claim(struct line *, uint64_t ordinal);
void line_unclaim(struct line *, uint64_t ordinal);
void line_finish(struct rig *, struct line *, uint64_t ordinal);
void line_check_totals(const struct line *);

/* settings.c */
weir_status settings_replay(void *context, const struct record *);
void settings_recover(struct rig *, bool was_clean);
void settings_release(struct rig *);
void setting_change(struct rig *, struct setting *);

#endif
