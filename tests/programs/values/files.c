// System calls with known arguments and results. With an argument, it only exits.
#include <fcntl.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

static int ends[2];
static volatile int feeds;

static void on_alarm(int signal) {
  if (feeds && write(ends[1], "abc", 3) != 3) _exit(1);
}

// The timer repeats, in case the first signal comes before the call.
static long read_during_signals(int flags) {
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = flags}, NULL);
  feeds = flags != 0;
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 200000}, {0, 50000}}, NULL);
  char bytes[3];
  const long result = read(50, bytes, sizeof bytes);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
  return result;
}

int main(int argc, char** argv) {
  if (argc > 1) return 0;
  if (open("/no/such \"file\"", O_RDONLY) >= 0 || dup2(open("/dev/null", O_WRONLY), 40) != 40) return 1;
  close(40);
  close(-1);
  if (pipe(ends) != 0 || dup2(ends[0], 50) != 50) return 1;
  if (read_during_signals(0) != -1 || read_during_signals(SA_RESTART) != 3) return 1;
  execl(argv[0], argv[0], "again", NULL);
  return 1;
}
