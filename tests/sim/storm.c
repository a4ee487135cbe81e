#include "storm.h"

#include "crowd.h"

enum {
    /* The four retained messages stay within their share of the smallest disk. */
    STATE_PADDING_MAX = 24 * KIB,
    /* Subscribers that fell further behind might rightly lose their oldest. */
    ALARMS_MAX = 300,
    ALARM_PADDING_MAX = 40,
    /* With no more than this, no queue fills. */
    ROOMY_BYTES = 100 * KIB,
};

struct storm {
    struct site *site;
    struct sim_world *world;
    struct crowd *crowd;
    unsigned chosen_faults; /* a bit for each */
    size_t padding_max_bytes;
    unsigned burst_max; /* messages in a step */
    size_t alarms;
    size_t published_bytes;
    struct sim_faults calm[SITE_BROKERS_MAX];
    size_t victim; /* the broker that this step's fault strikes */
};

static unsigned below(struct storm *storm, uint64_t bound)
{
    return (unsigned)sim_random(storm->world, bound);
}

static struct instance *victim(struct storm *storm)
{
    return storm->site->brokers[storm->victim];
}

static struct sim_faults *victim_faults(struct storm *storm)
{
    return sim_faults(victim(storm)->node);
}

static void give_cause_to_refuse(struct storm *storm)
{
    storm->site->model.may_refuse |= storm->victim == 0;
}

/* The faults ---------------------------------------------------------------------------------- */

static bool may_lose_by_ending(const struct storm *storm, size_t broker)
{
    return broker == 0 && storm->site->keeping != KEEPING_SYNCED;
}

static void crash_soon(struct storm *storm, enum sim_crash crash)
{
    if (may_lose_by_ending(storm, storm->victim))
        return;
    if (below(storm, 2)) {
        sim_crash(victim(storm)->node, crash);
        return;
    }
    victim_faults(storm)->crash = crash;
    victim_faults(storm)->crash_countdown = 1 + below(storm, below(storm, 4) ? 6 : 60);
}

static void cut_power(struct storm *storm)
{
    crash_soon(storm, SIM_POWER_CUT);
}

static void kill_process(struct storm *storm)
{
    crash_soon(storm, SIM_KILL);
}

static void stop_cleanly(struct storm *storm)
{
    if (instance_is_serving(victim(storm)) && !may_lose_by_ending(storm, storm->victim))
        instance_stop(victim(storm));
}

static void reset_connections(struct storm *storm)
{
    sim_reset(victim(storm)->node, NULL);
}

static void make_link_flaky(struct storm *storm)
{
    victim_faults(storm)->reset_chance = 1 + below(storm, 50);
}

static void open_black_hole(struct storm *storm)
{
    victim_faults(storm)->ignores_connections = below(storm, 2);
    sim_black_hole(victim(storm)->node, NULL, below(storm, 20 * SECOND_MS));
}

static void refuse_connections(struct storm *storm)
{
    if (storm->site->mock && below(storm, 2))
        upstream_set_down(storm->site->mock, true);
    else
        victim_faults(storm)->refuses_connections = true;
}

static void run_out_of_descriptors(struct storm *storm)
{
    victim_faults(storm)->sockets_max = 2 + below(storm, 8);
}

static void set_hosts(struct storm *storm, bool are_known, uint64_t delay_ms)
{
    const struct site *site = storm->site;
    if (site->mock)
        sim_set_host(storm->world, "mock", are_known ? site->mock->peer.node : NULL, delay_ms);
    if (site->broker_count > 1)
        sim_set_host(storm->world, "second", are_known ? site->brokers[1]->node : NULL, delay_ms);
}

static void break_lookups(struct storm *storm)
{
    bool hangs = below(storm, 2);
    set_hosts(storm, hangs, hangs ? 30 * SECOND_MS : 5);
}

static void slow_syncs(struct storm *storm)
{
    victim_faults(storm)->sync_ms = 50 + below(storm, 2 * SECOND_MS);
    give_cause_to_refuse(storm); /* what waits to be written takes memory */
}

static void fail_syncs(struct storm *storm)
{
    victim_faults(storm)->sync_failure_chance = below(storm, 2) ? 1000 : 200;
    give_cause_to_refuse(storm);
}

static void fail_operations(struct storm *storm)
{
    victim_faults(storm)->io_failure_chance = below(storm, 4) ? 50 : 1000;
    give_cause_to_refuse(storm);
}

static void fill_disk(struct storm *storm)
{
    victim_faults(storm)->capacity_bytes =
        below(storm, 2) ? 0 : sim_used_bytes(victim(storm)->node) + below(storm, 100 * KIB);
    give_cause_to_refuse(storm);
}

static void step_clock(struct storm *storm)
{
    static const int64_t offsets_ms[] = {0, 55 * YEAR_MS, -YEAR_MS, -57 * YEAR_MS};
    victim_faults(storm)->wall_offset_ms = offsets_ms[below(storm, COUNT_OF(offsets_ms))];
}

static void exhaust_memory(struct storm *storm)
{
    if (below(storm, 3))
        return; /* a crowd is slow to simulate */
    sim_trace(victim(storm)->node, "is crowded");
    crowd_gather(storm->crowd, victim(storm));
    give_cause_to_refuse(storm);
}

static void toggle_reader(struct storm *storm)
{
    struct client *reader = storm->site->readers[below(storm, storm->site->reader_count)];
    client_set_offline(reader, !reader->is_offline);
}

static void stall_reader(struct storm *storm)
{
    struct peer *peer = &storm->site->readers[below(storm, storm->site->reader_count)]->peer;
    sim_black_hole(peer->node, NULL, below(storm, 5 * SECOND_MS));
}

/* A clean start under the bridge's name ends its session; weir-id must then keep it once only. */
static void end_upstream_session(struct storm *storm)
{
    if (storm->site->broker_count < 2)
        return;
    struct client *usurper = client_add(storm->site->brokers[1], "usurper", MQTT_5);
    usurper->id = SITE_BRIDGE_ID;
    usurper->is_clean = true;
    sim_run(storm->world, 90);
    sim_crash(usurper->peer.node, SIM_KILL);
}

static void (*const faults[])(struct storm *) = {
    cut_power,       kill_process,        stop_cleanly,       reset_connections,
    make_link_flaky, open_black_hole,     refuse_connections, run_out_of_descriptors,
    break_lookups,   slow_syncs,          fail_syncs,         fail_operations,
    fill_disk,       step_clock,          exhaust_memory,     toggle_reader,
    stall_reader,    end_upstream_session};

static void heal(struct storm *storm, size_t broker)
{
    struct sim_faults *now = sim_faults(storm->site->brokers[broker]->node);
    storm->calm[broker].wall_offset_ms = now->wall_offset_ms;
    storm->calm[broker].sync_lies = now->sync_lies;
    *now = storm->calm[broker];
    crowd_disperse(storm->crowd);
    set_hosts(storm, true, 1);
}

/* The storm ----------------------------------------------------------------------------------- */

static void vary_network(struct storm *storm, struct sim_node *node)
{
    struct sim_faults *normal = sim_faults(node);
    normal->latency_ms = below(storm, 4) ? below(storm, 3) : below(storm, 40);
    normal->short_chance = below(storm, 3) ? 0 : below(storm, 500);
    if (below(storm, 2))
        normal->buffer_bytes = 256 + storm->padding_max_bytes / 4 + below(storm, 4 * KIB);
}

struct storm *storm_create(struct site *site, bool has_only_power_cuts)
{
    static const size_t paddings[] = {10, 10, 300, 4 * KIB, 16 * KIB, 40 * KIB};
    struct storm *storm = rig_alloc(site->rig, sizeof *storm, NULL);
    storm->site = site;
    storm->world = site->rig->world;
    storm->crowd = crowd_add(site->rig);
    storm->padding_max_bytes = paddings[below(storm, COUNT_OF(paddings))];
    storm->burst_max = storm->padding_max_bytes < KIB && below(storm, 8) == 0 ? 300 : 16;
    storm->chosen_faults = BIT(0);
    for (unsigned count = has_only_power_cuts ? 0 : below(storm, 12); count > 0; count--)
        storm->chosen_faults |= BIT(below(storm, COUNT_OF(faults)));

    for (size_t i = 0; i < site->broker_count; i++) {
        struct sim_faults *normal = sim_faults(site->brokers[i]->node);
        vary_network(storm, site->brokers[i]->node);
        normal->operation_ms = below(storm, 4);
        normal->sync_ms = below(storm, 20);
        normal->ignores_allocate = below(storm, 4) == 0;
        storm->calm[i] = *normal;
    }
    for (size_t i = 0; i < site->reader_count; i++)
        vary_network(storm, site->readers[i]->peer.node);
    if (site->mock)
        vary_network(storm, site->mock->peer.node);
    return storm;
}

static void publish_one(struct storm *storm)
{
    struct model *model = &storm->site->model;
    size_t sensor = below(storm, model->sensor_count);
    const struct peer *peer = &model->sensors[sensor]->peer;
    if (peer->outbox.count - peer->done_count >= 2 * storm->burst_max)
        return;
    enum kind kind = below(storm, 3) ? (enum kind)below(storm, KIND_COUNT) : KIND_DATA;
    if (kind == KIND_ALARM && storm->alarms++ >= ALARMS_MAX)
        kind = KIND_DATA;
    size_t padding_bytes =
        below(storm, kind == KIND_ALARM ? ALARM_PADDING_MAX : storm->padding_max_bytes);
    if (kind == KIND_STATE)
        padding_bytes %= STATE_PADDING_MAX;
    storm->published_bytes += 100 + padding_bytes;
    model->may_refuse |= storm->published_bytes > ROOMY_BYTES;
    model_publish(model, sensor, kind, padding_bytes, storm->site->sensor_qos[sensor]);
}

/* Each that is down starts, some to have the power cut again while they recover. */
static void restart_brokers(struct storm *storm)
{
    for (size_t i = 0; i < storm->site->broker_count; i++) {
        struct instance *broker = storm->site->brokers[i];
        while (!sim_is_running(broker->node)) {
            bool is_cut_again = below(storm, 3) == 0;
            sim_faults(broker->node)->crash = SIM_POWER_CUT;
            sim_faults(broker->node)->crash_countdown = is_cut_again ? 1 + below(storm, 40) : 0;
            instance_start(broker);
            if (is_cut_again)
                sim_run(storm->world, below(storm, 30));
        }
    }
}

void storm_step(struct storm *storm)
{
    struct site *site = storm->site;
    for (unsigned count = below(storm, storm->burst_max); count > 0; count--)
        publish_one(storm);
    sim_run(storm->world, below(storm, below(storm, 2) ? 30 : 200));

    storm->victim = below(storm, 2) ? 0 : below(storm, site->broker_count);
    unsigned fault = below(storm, 4) ? below(storm, COUNT_OF(faults)) : 0;
    while (!(storm->chosen_faults & BIT(fault)))
        fault = below(storm, COUNT_OF(faults));
    faults[fault](storm);
    sim_run(storm->world, below(storm, 100));

    if (below(storm, 5))
        restart_brokers(storm);
    sim_run(storm->world, below(storm, below(storm, 2) ? 3 * SECOND_MS : 200));
    if (below(storm, 3) == 0)
        heal(storm, below(storm, site->broker_count));
    if (site->mock && below(storm, 10) == 0)
        upstream_set_down(site->mock, false);
}

void storm_end(struct storm *storm)
{
    struct site *site = storm->site;
    for (size_t i = 0; i < site->broker_count; i++)
        heal(storm, i);
    for (size_t i = 0; i < site->reader_count; i++)
        client_set_offline(site->readers[i], false);
    if (site->mock)
        upstream_set_down(site->mock, false);
}
