/* A program with a broker inside it, in memory that the linker lays out:
 *
 *     cc embed.c $(pkg-config --cflags --libs weir) -o embed && ./embed weir.json
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include <weir/broker.h>
#include <weir/posix.h>

enum {
    REGION_BYTES = 4 * 1024 * 1024, /* in place of the configuration's "memory" */
    TURN_MS = 100,
};

static _Alignas(max_align_t) char region[REGION_BYTES];
static volatile sig_atomic_t is_told_to_stop;

static void note_signal(int number)
{
    (void)number;
    is_told_to_stop = 1;
}

static weir_status serve(weir_port *port, const char *config_path, weir_fault *fault)
{
    weir_options options = {.config_path = config_path, .log_level = WEIR_LOG_INFO};
    weir_broker *broker = NULL;
    weir_status status = weir_start(port, &options, region, sizeof region, &broker, fault);
    if (status != WEIR_OK)
        return status;

    while (!is_told_to_stop && weir_turn(broker, TURN_MS)) {
        /* The program's own work goes here, in short steps. */
    }
    weir_stop(broker);
    while (weir_turn(broker, TURN_MS))
        continue;
    return weir_close(broker, fault);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: embed CONFIGURATION\n", stderr);
        return EXIT_FAILURE;
    }
    signal(SIGINT, note_signal);
    signal(SIGTERM, note_signal);

    weir_port *port = NULL;
    weir_fault fault;
    weir_status status = weir_posix_create(&port, &fault);
    if (status == WEIR_OK) {
        status = serve(port, argv[1], &fault);
        weir_posix_destroy(port);
    }
    if (status != WEIR_OK)
        fprintf(stderr, "embed: %s\n", fault.text);
    return status == WEIR_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
