// Starts itself again and again, and checks that each new process has its parent's CPUs: as a library's constructor
// would see them, in /proc, and from the parent just after the exec. Then the parent sets them at that moment.
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char at_start[256];

__attribute__((constructor)) static void read_status(void) {
  FILE* status = fopen("/proc/self/status", "r");
  while (fgets(at_start, sizeof at_start, status) != NULL && strstr(at_start, "Cpus_allowed_list") == NULL) continue;
  fclose(status);
}

static int has_cpus(pid_t pid, const cpu_set_t* expected) {
  cpu_set_t cpus;
  return sched_getaffinity(pid, sizeof cpus, &cpus) == 0 && CPU_EQUAL(&cpus, expected);
}

int main(int argc, char** argv) {
  if (argc > 1) return argv[1][0] != '\0' && strcmp(argv[1], at_start) != 0;
  cpu_set_t all;
  sched_getaffinity(0, sizeof all, &all);
  for (int round = 0; round < 30; ++round) {
    cpu_set_t wanted = all;
    const int sets = round >= 20;
    char* arguments[] = {argv[0], sets ? "" : at_start, NULL};
    pid_t child;
    if (posix_spawn(&child, argv[0], NULL, NULL, arguments, environ) != 0) return 1;
    if (round >= 10 && !sets && !has_cpus(child, &all)) return 2;
    if (sets) {
      CPU_ZERO(&wanted);
      CPU_SET(sched_getcpu(), &wanted);
      sched_setaffinity(child, sizeof wanted, &wanted);
    }
    siginfo_t info;
    if (waitid(P_PID, child, &info, WEXITED | WNOWAIT) != 0 || info.si_status != 0) return 3;
    if ((sets && !has_cpus(child, &wanted)) || waitpid(child, NULL, 0) != child) return 4;
  }
  puts("ok");
}
