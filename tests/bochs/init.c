/* The first process of the emulated machine. It runs its arguments, reports, and switches off. */
#include <stdio.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int status = -1;
    if (argc > 1 && mount("proc", "/proc", "proc", 0, NULL) == 0) {
        if (fork() == 0)
            _exit(execv(argv[1], argv + 1));
        wait(&status);
    }
    printf("\nguest status: %d\n", status);
    (void)fflush(stdout);
    tcdrain(STDOUT_FILENO);
    return reboot(RB_POWER_OFF);
}
