/* A thread for each lane. */
#include <signal.h>

#include "posix/state.h"

enum {
    STACK_BYTES = 256 * 1024 /* room for the C library's resolver; resident only as used */
};

int posix_start_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    pthread_attr_t attributes;
    int error = pthread_attr_init(&attributes);
    if (error)
        return error;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    error = pthread_create(thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return error;
}

static void push(struct job_queue *queue, weir_job *job)
{
    job->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = job;
    queue->last = job;
}

static weir_job *pop(struct job_queue *queue)
{
    weir_job *job = queue->first;
    if (job)
        queue->first = job->next;
    return job;
}

/* NULL once the lanes are stopping and this one has nothing left. */
static weir_job *await_job(struct lane *lane)
{
    pthread_mutex_lock(&lane->lanes->lock);
    while (!lane->waiting.first && !lane->lanes->is_stopping)
        pthread_cond_wait(&lane->has_work, &lane->lanes->lock);
    weir_job *job = pop(&lane->waiting);
    pthread_mutex_unlock(&lane->lanes->lock);
    return job;
}

static void *run_lane(void *argument)
{
    struct lane *lane = argument;
    struct lanes *lanes = lane->lanes;
    system_trim_thread();
    for (weir_job *job; (job = await_job(lane)) != NULL;) {
        job->run(job);
        pthread_mutex_lock(&lanes->lock);
        push(&lanes->finished, job);
        lanes->has_finished = true;
        pthread_mutex_unlock(&lanes->lock);
        poller_wake(lanes->poller);
    }
    return NULL;
}

static void submit(weir_port *port, weir_lane which, weir_job *job)
{
    struct lanes *lanes = &posix_of(port)->lanes;
    pthread_mutex_lock(&lanes->lock);
    push(&lanes->each[which].waiting, job);
    pthread_mutex_unlock(&lanes->lock);
    pthread_cond_signal(&lanes->each[which].has_work);
}

static weir_job *finished_job(weir_port *port)
{
    struct lanes *lanes = &posix_of(port)->lanes;
    if (!lanes->has_finished)
        return NULL;
    pthread_mutex_lock(&lanes->lock);
    weir_job *job = pop(&lanes->finished);
    lanes->has_finished = lanes->finished.first != NULL;
    pthread_mutex_unlock(&lanes->lock);
    return job;
}

int posix_lanes_start(struct posix *posix)
{
    posix->port.submit = submit;
    posix->port.finished_job = finished_job;
    struct lanes *lanes = &posix->lanes;
    *lanes = (struct lanes){.lock = PTHREAD_MUTEX_INITIALIZER, .poller = posix->poller};
    for (; lanes->started_count < WEIR_LANE_COUNT; lanes->started_count++) {
        struct lane *lane = &lanes->each[lanes->started_count];
        *lane = (struct lane){.lanes = lanes, .has_work = PTHREAD_COND_INITIALIZER};
        int error = posix_start_thread(&lane->thread, run_lane, lane);
        if (error)
            return error;
    }
    return 0;
}

void posix_lanes_stop(struct posix *posix)
{
    struct lanes *lanes = &posix->lanes;
    pthread_mutex_lock(&lanes->lock);
    lanes->is_stopping = true;
    pthread_mutex_unlock(&lanes->lock);
    for (struct lane *lane = lanes->each; lane < lanes->each + lanes->started_count; lane++) {
        pthread_cond_signal(&lane->has_work);
        pthread_join(lane->thread, NULL);
        pthread_cond_destroy(&lane->has_work);
    }
    pthread_mutex_destroy(&lanes->lock);
}
