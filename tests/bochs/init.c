/* The first process of the emulated machine. It runs /program, reports, and switches off. */
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int status = -1;
    /* The kernel puts the options that it does not know before the program's words. */
    int first = 1;
    while (first < argc && strcmp(argv[first], "/program") != 0)
        first++;
    if (first < argc && mount("proc", "/proc", "proc", 0, NULL) == 0) {
        if (fork() == 0)
            _exit(execv(argv[first], argv + first));
        wait(&status);
    }
    printf("\nguest status: %d\n", status);
    (void)fflush(stdout);
    tcdrain(STDOUT_FILENO);
    return reboot(RB_POWER_OFF);
}
