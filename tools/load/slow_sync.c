/* For LD_PRELOAD: a disk on which each sync of a file's data takes 100 ms longer. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's name is reserved */
int fdatasync(int file)
{
    nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
    return (int)syscall(SYS_fdatasync, file);
}
