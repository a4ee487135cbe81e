/* A bit for each message of a backlog above its floor, in pages that exist only where one is set.
 */
#include "store/private.h"

enum {
    WORD_BITS = 64,
    PAGE_WORDS = 8,
    PAGE_BITS = PAGE_WORDS * WORD_BITS,
    MEMORY_SHARE_DIVISOR = 64,
    PAGES_BYTES_MAX = 128 * 1024,
};

struct page {
    struct entry entry;
    uint64_t backlog_id;
    uint64_t index;
    uint64_t planes[PLANE_COUNT][PAGE_WORDS];
};

static void save(const struct entry *entry, struct writer *writer)
{
    const struct page *page = OWNER_OF(entry, const struct page, entry);
    write_varint(writer, page->backlog_id);
    write_varint(writer, page->index);
    for (size_t i = 0; i < PAGE_WORDS && !entry->is_retired; i++)
        write_u64(writer, page->planes[PLANE_DONE][i]);
}

static void release(struct loop *loop, struct entry *entry)
{
    heap_free(loop->heap, OWNER_OF(entry, struct page, entry));
}

static const struct entry_kind kind = {RECORD_PAGE, save, release};

static uint64_t *word_of(struct page *page, enum plane plane, uint64_t ordinal)
{
    return &page->planes[plane][ordinal % PAGE_BITS / WORD_BITS];
}

static uint64_t bit_of(uint64_t ordinal)
{
    return UINT64_C(1) << ordinal % WORD_BITS;
}

static struct page *find_or_add(struct backlog *backlog, uint64_t index)
{
    struct page *page = sorted_find(&backlog->pages, index);
    if (page)
        return page;
    page = sorted_add(&backlog->pages, backlog->store->loop->heap, HEAP_STORE, index, sizeof *page,
                      true);
    if (!page)
        return NULL;
    page->entry.kind = &kind;
    page->backlog_id = backlog->id;
    page->index = index;
    backlog->store->page_count++;
    return page;
}

/* A page below the floor needs no record of its end. */
static void remove_page(struct backlog *backlog, struct page *page, bool is_recorded)
{
    struct store *store = backlog->store;
    sorted_remove(&backlog->pages, store->loop->heap, page->index);
    store->page_count--;
    if (!is_recorded)
        entry_forget(store, &page->entry);
    entry_retire(store, &page->entry);
}

static void remove_if_blank(struct backlog *backlog, struct page *page)
{
    uint64_t any = 0;
    for (size_t i = 0; i < PAGE_WORDS; i++)
        any |= page->planes[PLANE_DONE][i] | page->planes[PLANE_CLAIMED][i];
    if (!any)
        remove_page(backlog, page, true);
}

bool page_test(const struct backlog *backlog, enum plane plane, uint64_t ordinal)
{
    struct page *page = sorted_find(&backlog->pages, ordinal / PAGE_BITS);
    return page && (*word_of(page, plane, ordinal) & bit_of(ordinal));
}

bool page_set(struct backlog *backlog, enum plane plane, uint64_t ordinal)
{
    struct page *page = find_or_add(backlog, ordinal / PAGE_BITS);
    if (!page)
        return false;
    *word_of(page, plane, ordinal) |= bit_of(ordinal);
    if (plane != PLANE_DONE)
        return true;
    *word_of(page, PLANE_CLAIMED, ordinal) &= ~bit_of(ordinal);
    if (backlog->is_durable)
        entry_touch(backlog->store, &page->entry);
    return true;
}

void page_clear(struct backlog *backlog, enum plane plane, uint64_t ordinal)
{
    struct page *page = sorted_find(&backlog->pages, ordinal / PAGE_BITS);
    if (!page)
        return;
    *word_of(page, plane, ordinal) &= ~bit_of(ordinal);
    remove_if_blank(backlog, page);
}

/* The bits of the word that starts at `base` which stand for ordinals below `end`. */
static uint64_t mask_below(uint64_t base, uint64_t end)
{
    return end <= base ? 0 : end - base >= WORD_BITS ? UINT64_MAX : bit_of(end) - 1;
}

uint64_t pages_count_done(struct backlog *backlog, uint64_t first, uint64_t end, bool freezes)
{
    const struct sorted *pages = &backlog->pages;
    uint64_t count = 0;
    for (uint32_t at = sorted_lower_bound(pages, first / PAGE_BITS);
         at < pages->count && pages->items[at].key * PAGE_BITS < end; at++) {
        struct page *page = pages->items[at].value;
        for (size_t i = 0; i < PAGE_WORDS; i++) {
            uint64_t base = page->index * PAGE_BITS + i * WORD_BITS;
            uint64_t done =
                page->planes[PLANE_DONE][i] & mask_below(base, end) & ~mask_below(base, first);
            if (freezes)
                page->planes[PLANE_FROZEN][i] |= done;
            count += (unsigned)__builtin_popcountll(done);
        }
    }
    return count;
}

void pages_thaw(struct backlog *backlog, bool are_gone)
{
    for (uint32_t at = backlog->pages.count; at-- > 0;) {
        struct page *page = backlog->pages.items[at].value;
        uint64_t any = 0;
        for (size_t i = 0; i < PAGE_WORDS; i++) {
            uint64_t gone = are_gone ? page->planes[PLANE_FROZEN][i] : 0;
            page->planes[PLANE_DONE][i] &= ~gone;
            page->planes[PLANE_FROZEN][i] = 0;
            any |= gone;
        }
        if (any && backlog->is_durable)
            entry_touch(backlog->store, &page->entry);
        remove_if_blank(backlog, page);
    }
}

void pages_drop_below(struct backlog *backlog, uint64_t floor)
{
    while (backlog->pages.count > 0 &&
           (floor == UINT64_MAX || backlog->pages.items[0].key < floor / PAGE_BITS))
        remove_page(backlog, backlog->pages.items[0].value, false);
}

weir_status page_replay(struct store *store, const struct record *record)
{
    struct reader reader = reader_of(record->body);
    struct backlog *backlog = backlog_recall(store, read_varint(&reader));
    uint64_t index = read_varint(&reader);
    struct page *page = backlog ? find_or_add(backlog, index) : NULL;
    if (!page)
        return WEIR_NO_MEMORY;
    if (reader.left == 0 || index < backlog->floor / PAGE_BITS) {
        remove_page(backlog, page, false);
        return WEIR_OK;
    }
    for (size_t i = 0; i < PAGE_WORDS; i++) {
        uint64_t done = page->planes[PLANE_DONE][i] = read_u64(&reader);
        /* Damage may have taken these messages; their ordinals must not come again. */
        uint64_t end = index * PAGE_BITS + (i + 1) * WORD_BITS;
        if (done)
            backlog->next = MAX(backlog->next, end - (unsigned)__builtin_clzll(done));
    }
    entry_place(store, &page->entry, record);
    return WEIR_OK;
}

bool pages_are_too_many(const struct store *store)
{
    /* Each backlog in use has a page or two however little it skips. */
    size_t allowed_bytes =
        MIN(heap_size_bytes(store->loop->heap) / MEMORY_SHARE_DIVISOR, PAGES_BYTES_MAX);
    return store->page_count > store->backlogs.count + allowed_bytes / sizeof(struct page);
}
