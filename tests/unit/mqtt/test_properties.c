#include "mqtt/message.h"
#include "mqtt/packet.h"
#include "support/suite.h"

/* MQTT 5, table 2-4: an encoded property, and the packet types that may carry it, in hex, where 0
 * is a will. Escapes are octal. */
#define ROW(bytes, types) bytes, sizeof(bytes) - 1, types
static const struct row {
    const char *bytes;
    size_t size;
    const char *types;
} rows[] = {
    {ROW("\1\1", "03")},
    {ROW("\2\1\2\3\4", "03")},
    {ROW("\3\0\1t", "03")},
    {ROW("\10\0\1t", "03")},
    {ROW("\11\0\2\0\377", "03")},
    {ROW("\13\377\377\377\177", "38")},
    {ROW("\21\1\2\3\4", "12e")},
    {ROW("\22\0\1t", "2")},
    {ROW("\23\1\2", "2")},
    {ROW("\25\0\1t", "12f")},
    {ROW("\26\0\1\377", "12f")},
    {ROW("\27\0", "1")},
    {ROW("\30\1\2\3\4", "0")},
    {ROW("\31\1", "1")},
    {ROW("\32\0\1t", "2")},
    {ROW("\34\0\1t", "2e")},
    {ROW("\37\0\1t", "245679bef")},
    {ROW("\41\1\2", "12")},
    {ROW("\42\0\0", "12")},
    {ROW("\43\1\2", "3")},
    {ROW("\44\1", "2")},
    {ROW("\45\0", "2")},
    {ROW("\46\0\1k\0\1v", "0123456789abcdef")},
    {ROW("\47\1\2\3\4", "12")},
    {ROW("\50\1", "2")},
    {ROW("\51\1", "2")},
    {ROW("\52\1", "2")},
};

static uint8_t check(span block, unsigned packet_type)
{
    const char *name = NULL;
    const char *cause = NULL;
    return properties_check(&(struct properties){.bytes = block}, packet_type, &name, &cause);
}

static void each_property_belongs_where_the_specification_says(void)
{
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++) {
        for (unsigned type = 0; type <= PACKET_AUTH; type++) {
            bool belongs = strchr(row->types, "0123456789abcdef"[type]);
            CHECK_NUMBER(check((span){row->bytes, row->size}, type),
                         belongs ? REASON_SUCCESS : REASON_MALFORMED);
        }
    }
}

static void each_property_is_written_as_it_was_read_unless_cut_short(void)
{
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++) {
        struct property property;
        for (size_t size = 1; size < row->size; size++) {
            struct reader cut = reader_of((span){row->bytes, size});
            CU_ASSERT(!property_read(&cut, &property) && cut.failed);
        }
        struct reader reader = reader_of((span){row->bytes, row->size});
        REQUIRE(property_read(&reader, &property) && reader.left == 0);
        char buffer[16];
        struct writer writer = {buffer, 0};
        if (property.name.data)
            property_write_user(&writer, property.name, property.value);
        else if (property.value.data)
            property_write_text(&writer, property.id, property.value);
        else
            property_write_number(&writer, property.id, property.number);
        CU_ASSERT(span_equal((span){buffer, writer.size}, (span){row->bytes, row->size}));
    }
}

static void no_other_identifier_is_known(void)
{
    size_t known = 0;
    for (unsigned id = 0; id <= UINT8_MAX; id++) {
        const char bytes[8] = {(char)id};
        struct reader reader = reader_of((span){bytes, sizeof bytes});
        known += property_read(&reader, &(struct property){0});
    }
    CHECK_NUMBER(known, COUNT_OF(rows));
}

#define BLOCK SPAN("\46\0\1k\0\1x\3\0\1t\46\0\1j\0\1y\2\0\0\1\0\46\0\1k\0\1z")

static void the_first_of_a_name_is_found(void)
{
    const struct properties properties = {.bytes = BLOCK};
    CHECK_NUMBER(check(BLOCK, PACKET_PUBLISH), REASON_SUCCESS);
    CHECK_NUMBER(properties_number(&properties, PROPERTY_MESSAGE_EXPIRY, 9), 256);
    CHECK_NUMBER(properties_number(&properties, PROPERTY_TOPIC_ALIAS, 9), 9);
    CHECK_TEXT(properties_text(&properties, PROPERTY_CONTENT_TYPE), "t");
    CHECK_TEXT(properties_text(&properties, PROPERTY_RESPONSE_TOPIC), "");
    span value = {0};
    CU_ASSERT(properties_find_user(BLOCK, SPAN("k"), &value));
    CHECK_TEXT(value, "x");
    CU_ASSERT(!properties_find_user(BLOCK, SPAN("K"), &value));
}

static void leaving_some_out_keeps_the_order_of_the_rest(void)
{
    char buffer[64];
    struct writer writer = {buffer, 0};
    properties_write_without(&writer, BLOCK, PROPERTY_BIT(PROPERTY_MESSAGE_EXPIRY), &SPAN("k"));
    CU_ASSERT(span_equal((span){buffer, writer.size}, SPAN("\3\0\1t\46\0\1j\0\1y")));
}

static void setting_a_property_replaces_all_of_its_name(void)
{
    struct arena arena = {.heap = suite_heap_open(65536), .use = HEAP_ROUTE};
    struct message message = {.properties = BLOCK};
    REQUIRE(message_set_property(&message, SPAN("k"), &SPAN("new"), &arena));
    CU_ASSERT(
        span_equal(message.properties, SPAN("\3\0\1t\46\0\1j\0\1y\2\0\0\1\0\46\0\1k\0\3new")));
    arena_release(&arena);
    suite_heap_close(arena.heap);
}

SUITE(TEST(each_property_belongs_where_the_specification_says),
      TEST(each_property_is_written_as_it_was_read_unless_cut_short),
      TEST(no_other_identifier_is_known), TEST(the_first_of_a_name_is_found),
      TEST(leaving_some_out_keeps_the_order_of_the_rest),
      TEST(setting_a_property_replaces_all_of_its_name))
