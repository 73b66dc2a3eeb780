// Makes every sync take SLOW_SYNC_MICROS longer, in any program that is given this in LD_PRELOAD.

#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int slowly(long call, int file) {
    const char *micros = getenv("SLOW_SYNC_MICROS");
    if (micros) usleep(atoi(micros));
    return syscall(call, file);
}

int fsync(int file) { return slowly(SYS_fsync, file); }

int fdatasync(int file) { return slowly(SYS_fdatasync, file); }
