/* Each lane is a coroutine, so that the loop, other lanes and a crash can come between any two of a
 * job's file operations. */
#include <stdlib.h>
#include <ucontext.h>

#include "base/poison.h"
#include "sim/node.h"

enum {
    STACK_BYTES = 128 * 1024
};

struct sim_lane {
    struct sim_node *node;
    weir_job *jobs; /* the first is the one in hand */
    enum {
        JOB_WAITING,
        JOB_RUNNING,
        JOB_DONE,
        JOB_CRASHED
    } state;
    struct timer resume;
    void *stack;
    ucontext_t inside;
    ucontext_t outside;
};

static struct sim_lane *entering; /* makecontext cannot pass a pointer */

static void append_job(weir_job **jobs, weir_job *job)
{
    while (*jobs)
        jobs = &(*jobs)->next;
    job->next = NULL;
    *jobs = job;
}

static weir_job *pop_job(weir_job **jobs)
{
    weir_job *job = *jobs;
    if (job)
        *jobs = job->next;
    return job;
}

static void resume_soon(struct sim_lane *lane)
{
    struct sim_world *world = lane->node->world;
    world_after(world, &lane->resume, sim_random(world, lane->node->faults.operation_ms + 1));
}

static void run_job(void)
{
    struct sim_lane *lane = entering;
    lane->jobs->run(lane->jobs);
    lane->state = JOB_DONE;
}

static void prepare_job(struct sim_lane *lane)
{
    if (!lane->stack) {
        lane->stack = sim_resize(NULL, STACK_BYTES);
        getcontext(&lane->inside);
    }
    ASAN_UNPOISON_MEMORY_REGION(lane->stack, STACK_BYTES); /* a crashed job left its frames */
    lane->inside.uc_stack = (stack_t){.ss_sp = lane->stack, .ss_size = STACK_BYTES};
    lane->inside.uc_link = &lane->outside;
    makecontext(&lane->inside, run_job, 0);
    lane->state = JOB_RUNNING;
    entering = lane;
}

static void resume(struct loop *unused, struct timer *event)
{
    (void)unused;
    struct sim_lane *lane = OWNER_OF(event, struct sim_lane, resume);
    struct sim_node *node = lane->node;
    if (lane->state == JOB_DONE) {
        append_job(&node->finished_jobs, pop_job(&lane->jobs));
        sim_wake(node);
        lane->state = JOB_WAITING;
    }
    if (!lane->jobs)
        return;
    if (lane->state == JOB_WAITING)
        prepare_job(lane);

    node->running_lane = lane;
    swapcontext(&lane->outside, &lane->inside);
    node->running_lane = NULL;
    if (lane->state == JOB_CRASHED)
        sim_crash(node, node->faults.crash);
    else if (lane->state == JOB_DONE)
        resume_soon(lane);
}

void lanes_sleep(struct sim_node *node, uint64_t duration_ms)
{
    struct sim_lane *lane = node->running_lane;
    if (!lane || duration_ms == 0)
        return;
    world_after(node->world, &lane->resume, duration_ms);
    swapcontext(&lane->inside, &lane->outside);
}

void lanes_crash(struct sim_node *node)
{
    struct sim_lane *lane = node->running_lane;
    lane->state = JOB_CRASHED;
    swapcontext(&lane->inside, &lane->outside);
}

static void submit(weir_port *port, weir_lane which, weir_job *job)
{
    struct sim_lane *lane = &node_of(port)->lanes[which];
    if (!lane->jobs)
        resume_soon(lane);
    append_job(&lane->jobs, job);
}

static weir_job *finished_job(weir_port *port)
{
    return pop_job(&node_of(port)->finished_jobs);
}

void lanes_install(struct sim_node *node)
{
    node->port.submit = submit;
    node->port.finished_job = finished_job;
    node->lanes = sim_zeroed(WEIR_LANE_COUNT * sizeof *node->lanes);
    for (struct sim_lane *lane = node->lanes; lane < node->lanes + WEIR_LANE_COUNT; lane++) {
        lane->node = node;
        lane->resume.expire = resume;
    }
}

void lanes_drop_jobs(struct sim_node *node)
{
    node->finished_jobs = NULL;
    for (struct sim_lane *lane = node->lanes; lane < node->lanes + WEIR_LANE_COUNT; lane++) {
        timers_cancel(&node->world->events, &lane->resume);
        lane->jobs = NULL;
        lane->state = JOB_WAITING;
    }
}

void lanes_release(struct sim_node *node)
{
    for (size_t i = 0; i < WEIR_LANE_COUNT; i++)
        free(node->lanes[i].stack);
    free(node->lanes);
}
