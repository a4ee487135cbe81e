/* A transformer that turns a packed binary reading, as radio sensors send, into JSON.
 *
 *   {"plugin": {"path": "unpack.so", "settings": {"layout": "temp:i16/100 humidity:u8"}}}
 *
 * makes the bytes 08 66 37 into {"temp":21.5,"humidity":55}. Each field of the layout is a name,
 * a big-endian type (u8, i8, u16, i16, u32 or i32) and, if need be, a divisor.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <weir/transform.h>

enum {
    FIELDS_MAX = 32,
    NAME_BYTES_MAX = 31,
    MEMBER_BYTES_MAX = NAME_BYTES_MAX + 32 /* with quotes, punctuation and the number */
};

struct field {
    const char *name; /* in the setting, which outlives us */
    int name_size;
    bool is_signed;
    size_t size;
    double divisor;
};

struct layout {
    size_t count;
    size_t frame_size;
    struct field fields[FIELDS_MAX];
};

/* Reads NAME:TYPE or NAME:TYPE/DIVISOR, and gives what follows it, or NULL. */
static const char *read_field(const char *text, struct field *field)
{
    size_t size = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    const char *type = text + size;
    if (!size || size > NAME_BYTES_MAX || type[0] != ':' || (type[1] != 'u' && type[1] != 'i'))
        return NULL;
    char *end = NULL;
    long bits = strtol(type + 2, &end, 10);
    long divisor = *end == '/' ? strtol(end + 1, &end, 10) : 1;
    if ((bits != 8 && bits != 16 && bits != 32) || divisor < 1 || (*end && *end != ' '))
        return NULL;
    *field = (struct field){text, (int)size, type[1] == 'i', (size_t)bits / 8, (double)divisor};
    return end + strspn(end, " ");
}

static weir_status start(weir_host *host, void **state, weir_fault *fault)
{
    struct layout layout = {0};
    const char *rest = host->setting(host, "layout");
    while (rest && *rest && layout.count < FIELDS_MAX) {
        struct field *field = &layout.fields[layout.count++];
        rest = read_field(rest, field);
        layout.frame_size += field->size;
    }
    if (!rest || *rest || !layout.count) {
        snprintf(fault->text, sizeof fault->text,
                 "the setting \"layout\" lists 1 to %d fields, such as temp:i16/100", FIELDS_MAX);
        return WEIR_INVALID;
    }
    *state = host->resize(host, NULL, sizeof layout);
    if (!*state)
        return WEIR_NO_MEMORY;
    memcpy(*state, &layout, sizeof layout);
    return WEIR_OK;
}

static double decode(const struct field *field, const unsigned char *bytes)
{
    int64_t value = field->is_signed && bytes[0] >= 0x80 ? -1 : 0;
    for (size_t i = 0; i < field->size; i++)
        value = value * 256 + bytes[i];
    return (double)value / field->divisor;
}

static weir_verdict apply(void *state, weir_message *message)
{
    const struct layout *layout = state;
    if (message->payload.size != layout->frame_size)
        return WEIR_SKIP;
    char *json = message->scratch(message, layout->count * MEMBER_BYTES_MAX);
    if (!json)
        return WEIR_SKIP;
    const unsigned char *bytes = (const unsigned char *)message->payload.data;
    size_t size = 0;
    for (size_t i = 0; i < layout->count; i++) {
        const struct field *field = &layout->fields[i];
        size += (size_t)snprintf(json + size, MEMBER_BYTES_MAX, "%c\"%.*s\":%.15g", i ? ',' : '{',
                                 field->name_size, field->name, decode(field, bytes));
        bytes += field->size;
    }
    json[size++] = '}';
    message->set_payload(message, (weir_span){json, size});
    return WEIR_PASS;
}

static void stop(weir_host *host, void *state)
{
    host->resize(host, state, 0);
}

const weir_transformer weir_plugin = {WEIR_TRANSFORM_VERSION, start, apply, stop};
