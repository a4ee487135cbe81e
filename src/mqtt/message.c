#include "mqtt/message.h"

#include "mqtt/property.h"

static bool rewrite(struct message *message, const span *removed, span name, const span *value,
                    struct arena *arena)
{
    struct writer writer = {0};
    if (value)
        property_write_user(&writer, name, *value);
    writer = (struct writer){arena_alloc(arena, message->properties.size + writer.size), 0};
    if (!writer.buffer)
        return false;
    properties_write_without(&writer, message->properties, 0, removed);
    if (value)
        property_write_user(&writer, name, *value);
    message->properties = (span){writer.buffer, writer.size};
    return true;
}

bool message_set_property(struct message *message, span name, const span *value,
                          struct arena *arena)
{
    return (!value && !properties_find_user(message->properties, name, &(span){0})) ||
           rewrite(message, &name, name, value, arena);
}

bool message_add_property(struct message *message, span name, span value, struct arena *arena)
{
    return rewrite(message, NULL, name, &value, arena);
}
