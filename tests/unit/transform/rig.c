#include "unit/transform/rig.h"

#include "base/fault.h"
#include "mqtt/property.h"

static weir_status load_symbol(weir_port *port, const char *path, const char *name, void **address,
                               weir_fault *fault)
{
    if (strcmp(path, "/etc/weir/p.so") != 0 || strcmp(name, "weir_plugin") != 0)
        return fault_set(fault, WEIR_NOT_FOUND, "no %s in %s", name, path);
    *address = (void *)OWNER_OF(port, struct rig, port)->transformer;
    return WEIR_OK;
}

weir_status rig_open(struct rig *rig, const char *config, const weir_transformer *transformer)
{
    *rig = (struct rig){.port.load_symbol = load_symbol,
                        .transformer = transformer,
                        .given = {.topic = SPAN("site/a"), .client_id = SPAN("sensor")}};
    const struct config *loaded = fixture_load(&rig->fixture, config);
    rig->loop = (struct loop){.port = &rig->port, .heap = rig->fixture.heap, .now_ms = 1};
    rig->scratch = (struct arena){.heap = rig->fixture.heap, .use = HEAP_OUTPUT};
    return transform_create(&rig->loop, loaded, loaded->diverts.items, &rig->transform,
                            &rig->fixture.fault);
}

void rig_close(struct rig *rig)
{
    arena_release(&rig->scratch);
    transform_destroy(rig->transform);
    fixture_close(&rig->fixture);
}

enum transform_outcome rig_apply(struct rig *rig, span payload)
{
    struct captures captures;
    REQUIRE(filter_matches(SPAN("site/+"), rig->given.topic, &captures));
    struct template_values values = {rig->given.topic, &captures, rig->given.client_id,
                                     rig->given.username, 1700000000123};
    arena_reset(&rig->scratch);
    rig->notes = NULL;
    rig->result = rig->given;
    rig->result.payload = payload;
    enum transform_outcome outcome = transform_apply(rig->transform, &rig->result, &values,
                                                     &rig->scratch, &rig->notes, &rig->cause);
    if (outcome != TRANSFORM_PASS)
        CU_ASSERT(span_equal(rig->result.payload, payload) &&
                  span_equal(rig->result.properties, rig->given.properties) && !rig->notes);
    return outcome;
}

span rig_send(struct rig *rig, const char *payload)
{
    enum transform_outcome outcome = rig_apply(rig, span_of(payload));
    REQUIRE(outcome != TRANSFORM_NO_MEMORY);
    transform_commit(rig->notes);
    if (outcome == TRANSFORM_PASS)
        return rig->result.payload;
    return outcome == TRANSFORM_HOLD_BACK ? SPAN("held") : SPAN("dead");
}

span rig_properties(struct rig *rig)
{
    struct writer writer = {.buffer = arena_alloc(&rig->scratch, rig->result.properties.size)};
    REQUIRE(writer.buffer);
    struct reader reader = reader_of(rig->result.properties);
    for (struct property property; property_read(&reader, &property);) {
        if (property.id != PROPERTY_USER)
            continue;
        write_bytes(&writer, property.name);
        write_u8(&writer, '=');
        write_bytes(&writer, property.value);
        write_u8(&writer, ';');
    }
    CU_ASSERT(!reader.failed);
    return (span){writer.buffer, writer.size};
}
