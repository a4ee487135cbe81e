/* Tells a service manager how the program is doing, by the protocol of sd_notify(3). */
#include "weir/posix.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/span.h"

void weir_posix_notify(const char *state)
{
    const char *name = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!name || (name[0] != '/' && name[0] != '@') || strlen(name) >= sizeof address.sun_path)
        return;
    size_t name_bytes = strlen(name);
    memcpy(address.sun_path, name, name_bytes);
    if (name[0] == '@') /* Linux's abstract namespace */
        address.sun_path[0] = '\0';

    int sender = socket(AF_UNIX, SOCK_DGRAM, 0);
    if (sender < 0)
        return;
    sendto(sender, state, strlen(state), 0, (const struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + name_bytes));
    close(sender);
}

int weir_posix_watchdog_ms(void)
{
    const char *watched = getenv("WATCHDOG_PID");
    const char *limit_us = getenv("WATCHDOG_USEC");
    if (!limit_us || (watched && strtol(watched, NULL, 10) != getpid()))
        return 0;
    return (int)MIN(strtoull(limit_us, NULL, 10) / 1000, INT_MAX);
}
