/* Brokers as processes on loopback, in a temporary folder. A failure ends the test. */
#ifndef INTEROP_STAGE_H
#define INTEROP_STAGE_H

#include <sys/types.h>

#include "support/suite.h"

enum {
    PATIENCE_S = 30
}; /* only a failing test waits this long */

/* Tests the condition until it holds. */
#define AWAIT(condition)                                                                           \
    for (int pauses = 0; !(condition); pauses++)                                                   \
    (pauses < PATIENCE_S * 1000 ? stage_pause() : suite_fail(#condition, __FILE__, __LINE__))

/* Makes a new folder the current one. Closing, which exit does too, stops the brokers that still
 * run, prints their logs if a check has failed, and removes the folder. */
void stage_open(void);
void stage_close(void);

/* A port that a server with SO_REUSEADDR can have, and no other test. */
unsigned stage_port(void);
PRINTF_LIKE(2) void stage_write(const char *name, const char *format, ...);
void stage_pause(void);

/* These return when the broker serves. */
pid_t stage_weir(const char *configuration);
pid_t stage_mosquitto(unsigned port);
/* After SIGTERM it must exit with 0; any other signal must be what ends it. */
void stage_stop(pid_t, int signal);

#endif
