#include "fixture.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static char folder[32];

weir_port *fixture_open(void)
{
    snprintf(folder, sizeof folder, "/tmp/weir-port-XXXXXX");
    REQUIRE(mkdtemp(folder) && chdir(folder) == 0);
    weir_port *port = NULL;
    weir_fault fault;
    REQUIRE(weir_posix_create(&port, &fault) == WEIR_OK);
    return port;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts;
    (void)kind;
    (void)place;
    return remove(path);
}

void fixture_close(weir_port *port)
{
    weir_posix_destroy(port);
    REQUIRE(nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

bool fixture_in_child(bool (*body)(weir_port *), weir_port *port)
{
    pid_t child = fork();
    if (child == 0)
        _exit(body(port) ? 0 : 1);
    int status = 0;
    return waitpid(child, &status, 0) == child && status == 0;
}
