#include "trial.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "storm.h"

enum {
    STEPS = 80,
    STALL_MS = 90 * SECOND_MS, /* with nothing delivered or answered */
    SETTLE_MAX_MS = 3600 * SECOND_MS,
    QUIET_MS = 60 * SECOND_MS,
    STOP_MAX_MS = 30 * SECOND_MS,
    SPIN_MAX_MS = 200,
};

struct trial {
    struct site *site;
    struct rig *rig;
    struct verdict verdict;
};

static char last_words[64];
static size_t last_words_size;

static void say_last_words(int signal_number)
{
    (void)!write(STDOUT_FILENO, last_words, last_words_size);
    signal(signal_number, SIG_DFL);
}

/* So that a crash or a failed assertion names its seed, as does a sanitizer that is told to abort.
 */
static void prepare_last_words(uint64_t seed)
{
    last_words_size =
        (size_t)snprintf(last_words, sizeof last_words, "seed %lu: aborted\n", (unsigned long)seed);
    signal(SIGABRT, say_last_words);
    struct sigaction sanitizers;
    if (sigaction(SIGSEGV, NULL, &sanitizers) == 0 && sanitizers.sa_handler == SIG_DFL)
        signal(SIGSEGV, say_last_words);
}

static uint64_t stored_bytes(struct sim_node *node)
{
    uint64_t size = 0;
    const char *path = NULL;
    for (size_t i = 0; (path = sim_file_path(node, i)) != NULL; i++) {
        if (span_starts_with(span_of(path), SPAN(RIG_DATA_DIR)))
            size += sim_read_file(node, path).size;
    }
    return size;
}

static void trace_files(struct sim_node *node)
{
    const char *path = NULL;
    for (size_t i = 0; (path = sim_file_path(node, i)) != NULL; i++)
        sim_trace(node, "has %s, of %zu bytes", path, sim_read_file(node, path).size);
}

static void check_space(struct trial *trial, unsigned percent, const char *when)
{
    for (size_t i = 0; i < trial->site->broker_count; i++) {
        uint64_t size = stored_bytes(trial->site->brokers[i]->node);
        if (size > trial->site->max_disk_bytes[i] * percent / 100)
            verdict_add(&trial->verdict, BREACH_SPACE, "broker %zu stores %lu bytes %s, at %lu ms",
                        i, (unsigned long)size, when, (unsigned long)sim_now_ms(trial->rig->world));
    }
}

static void start_brokers(struct site *site)
{
    for (size_t i = 0; i < site->broker_count; i++) {
        if (!sim_is_running(site->brokers[i]->node))
            instance_start(site->brokers[i]);
    }
}

/* Runs until nothing is outstanding, or it is clear that something will stay so. */
static void settle(struct trial *trial, unsigned excused_breaches)
{
    struct verdict verdict = {0};
    uint64_t idle_ms = 0;
    for (uint64_t waited_ms = 0, wait_ms = 2 * SECOND_MS;
         waited_ms < SETTLE_MAX_MS && idle_ms < STALL_MS;
         waited_ms += wait_ms, wait_ms += SECOND_MS) {
        size_t progress = model_progress(&trial->site->model);
        start_brokers(trial->site);
        sim_run(trial->rig->world, wait_ms);
        idle_ms = progress == model_progress(&trial->site->model) ? idle_ms + wait_ms : 0;
        verdict = (struct verdict){0};
        model_judge(&trial->site->model, &verdict);
        verdict.breaches &= ~excused_breaches;
        if (!(verdict.breaches & (BREACH_LOST | BREACH_STALLED)))
            break;
    }
    for (size_t i = 0; i < trial->site->broker_count; i++) {
        const struct instance *broker = trial->site->brokers[i];
        if (!instance_is_serving(broker) && broker->status != WEIR_OK)
            verdict_add(&trial->verdict, BREACH_STALLED, "broker %zu will not start: %s", i,
                        broker->fault.text);
    }
    if (verdict.breaches)
        verdict_add(&trial->verdict, verdict.breaches, "%s", verdict.first);
}

static void check_subscriptions(struct trial *trial)
{
    for (size_t i = 0; i < trial->site->reader_count; i++) {
        const struct client *reader = trial->site->readers[i];
        if (!reader->is_subscribed || reader->lost_sessions)
            verdict_add(&trial->verdict, BREACH_LOST, "%s has no session, or lost one", reader->id);
    }
}

static void check_service(struct trial *trial)
{
    struct model *model = &trial->site->model;
    const struct letters *outbox = &model->sensors[0]->peer.outbox;
    size_t first = outbox->count;
    for (enum kind kind = 0; kind < KIND_STATE; kind++)
        model_publish(model, 0, kind, 20 * KIB, 2);
    model->is_calm = true;
    settle(trial, 0);
    for (size_t i = first; i < outbox->count; i++) {
        if (!letter_is_accepted(&outbox->items[i]))
            verdict_add(&trial->verdict, BREACH_STALLED, "0.%zu was refused after the storm", i);
    }
}

static void check_after_power_cut(struct trial *trial)
{
    struct site *site = trial->site;
    for (size_t i = site->keeping == KEEPING_IN_MEMORY; i < site->broker_count; i++)
        sim_crash(site->brokers[i]->node, SIM_POWER_CUT);
    start_brokers(site);
    struct client *newcomer = client_add(site->brokers[0], "newcomer", MQTT_5);
    client_subscribe(newcomer, "site/state/#", 2);
    sim_run(trial->rig->world, 15 * SECOND_MS);
    settle(trial, 0);
    model_judge_retained(&site->model, &newcomer->peer, &trial->verdict);
}

static void check_conduct(struct trial *trial)
{
    for (size_t i = 0; i < trial->site->broker_count; i++) {
        struct instance *broker = trial->site->brokers[i];
        instance_stop(broker);
        RIG_RUN_UNTIL(trial->rig, !sim_is_running(broker->node), STOP_MAX_MS);
        if (sim_is_running(broker->node) || broker->status != WEIR_OK)
            verdict_add(&trial->verdict, BREACH_STALLED, "broker %zu did not stop cleanly", i);
        if (sim_counts(broker->node)->longest_spin_ms > SPIN_MAX_MS)
            verdict_add(&trial->verdict, BREACH_MISCONDUCT, "broker %zu spun without sleeping", i);
    }
    if (trial->rig->complaint[0])
        verdict_add(&trial->verdict, BREACH_MISCONDUCT, "%s", trial->rig->complaint);
}

/* Half the time, what was accepted has to drain with no byte free but what the gateway frees.
 * That takes a file system on which room can be reserved. */
static void drain(struct trial *trial)
{
    struct site *site = trial->site;
    client_set_offline(site->latecomer, false);
    struct sim_faults *faults = sim_faults(site->brokers[0]->node);
    if (sim_chance(trial->rig->world, 500) && !faults->ignores_allocate) {
        start_brokers(site);
        sim_run(trial->rig->world, 2 * SECOND_MS);
        uint64_t capacity_bytes = faults->capacity_bytes;
        faults->capacity_bytes = sim_used_bytes(site->brokers[0]->node);
        site->model.may_refuse = true;
        settle(trial, BREACH_STALLED);
        faults->capacity_bytes = capacity_bytes;
    }
    settle(trial, 0);
}

static void check_space_came_back(struct trial *trial)
{
    sim_run(trial->rig->world, QUIET_MS);
    check_space(trial, 50, "when all is delivered");
}

static void add_to_tally(const struct site *site, struct tally *tally)
{
    for (size_t i = 0; i < site->broker_count; i++) {
        tally->power_cuts += sim_counts(site->brokers[i]->node)->power_cuts;
        tally->written_bytes += sim_counts(site->brokers[i]->node)->written_bytes;
    }
    for (size_t sensor = 0; sensor < site->model.sensor_count; sensor++) {
        const struct peer *peer = &site->model.sensors[sensor]->peer;
        for (size_t i = 0; i < peer->done_count; i++)
            ++*(letter_is_accepted(&peer->outbox.items[i]) ? &tally->accepted : &tally->refused);
    }
}

struct verdict trial_run(uint64_t seed, enum sabotage sabotage, struct tally *tally)
{
    static void (*const afterwards[])(struct trial *) = {drain,
                                                         check_space_came_back,
                                                         check_service,
                                                         check_after_power_cut,
                                                         check_subscriptions,
                                                         check_conduct};
    prepare_last_words(seed);
    struct trial trial = {.rig = rig_create(seed)};
    struct site *site = trial.site = site_create(trial.rig, sabotage != SABOTAGE_NONE);
    struct storm *storm = storm_create(site, sabotage != SABOTAGE_NONE);
    start_brokers(site);
    sim_run(trial.rig->world, 2 * SECOND_MS);
    check_subscriptions(&trial);

    sim_faults(site->brokers[0]->node)->sync_lies = sabotage == SABOTAGE_EVERY_SYNC;
    if (sabotage == SABOTAGE_PUBREL_SYNC)
        site->mock->script.misled = site->brokers[0]->node;
    for (unsigned step = 0; step < STEPS && !trial.verdict.breaches; step++) {
        storm_step(storm);
        check_space(&trial, 100, "in all");
    }
    sim_trace(site->brokers[0]->node, "the storm is over");
    storm_end(storm);
    for (size_t i = 0; i < COUNT_OF(afterwards) && !trial.verdict.breaches; i++)
        afterwards[i](&trial);

    for (size_t i = 0; i < site->broker_count; i++)
        trace_files(site->brokers[i]->node);
    add_to_tally(site, tally);
    rig_destroy(trial.rig);
    return trial.verdict;
}
