// Processes that are stopped and continued.
#include "scenarios.h"

static volatile long* progress;
static volatile int last_code;

static void* spin(void* unused) {
  for (;;) ++*progress;
  return NULL;
}

static void* sleep_long(void* unused) {
  for (;;) sleep(1000);
  return NULL;
}

static void* read_nothing(void* unused) {
  int ends[2];
  CHECK(pipe(ends) == 0 && read(ends[0], ends, 1) < 0);
  return NULL;
}

static void be_busy(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, sleep_long, NULL);
  pthread_create(&thread, NULL, read_nothing, NULL);
  pthread_create(&thread, NULL, spin, NULL);
  pthread_join(thread, NULL);
}

static void stop_and_continue(pid_t child, int signal) {
  CHECK(kill(child, signal) == 0 && status_of(child, WUNTRACED) == W_STOPCODE(signal));
  const long before = *progress;
  usleep(2000);
  CHECK(*progress == before);
  CHECK(kill(child, SIGCONT) == 0 && WIFCONTINUED(status_of(child, WCONTINUED)));
  while (*progress == before) usleep(100);
}

// The first stop comes before the child has run. In a group of its own it is no orphan, so SIGTSTP stops it too.
static void threads(void) {
  progress = shared_page();
  const pid_t child = start_child(be_busy);
  setpgid(child, child);
  const int signals[] = {SIGSTOP, SIGSTOP, SIGTSTP, SIGTTIN};
  for (int i = 0; i < 4; ++i) stop_and_continue(child, signals[i]);
  CHECK(kill(child, SIGSTOP) == 0 && WIFSTOPPED(status_of(child, WUNTRACED)));
  CHECK(kill(child, SIGKILL) == 0 && status_of(child, 0) == SIGKILL);
}

static void note_code(int signal, siginfo_t* info, void* context) { last_code = info->si_code; }

static void stop_self(void) {
  sigaction(SIGCONT, &(struct sigaction){.sa_sigaction = note_code, .sa_flags = SA_SIGINFO}, NULL);
  last_code = 1;
  raise(SIGSTOP);
  CHECK(last_code == SI_USER);
  ++*progress;
  pause();
}

static void await_news(int code) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGCHLD);
  siginfo_t info;
  CHECK(sigwaitinfo(&set, &info) == SIGCHLD && info.si_code == code);
}

static void notices(void) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGCHLD);
  sigprocmask(SIG_BLOCK, &set, NULL);
  progress = shared_page();
  const pid_t child = start_child(stop_self);
  await_news(CLD_STOPPED);
  CHECK(*progress == 0 && kill(child, SIGCONT) == 0);
  await_news(CLD_CONTINUED);
  while (*progress == 0) usleep(100);
  kill(child, SIGTERM);
  await_news(CLD_KILLED);
}

static void stop_own_process(void) { kill(getpid(), SIGSTOP); }

// The parent is already waiting when the child stops.
static void stops_itself(void) {
  const pid_t child = start_child(stop_own_process);
  CHECK(status_of(child, WUNTRACED) == W_STOPCODE(SIGSTOP));
  CHECK(kill(child, SIGSTOP) == 0 && kill(child, SIGCONT) == 0);
  join_child(child);
}

static void be_orphan(void) {
  CHECK(setsid() > 0);
  raise(SIGTSTP);
}

static void orphan_is_not_stopped(void) { CHECK(status_of(start_child(be_orphan), WUNTRACED) == 0); }

static void stop_until_orphaned(void) {
  signal(SIGHUP, SIG_IGN);
  setpgid(0, 0);
  raise(SIGTSTP);
  ++*progress;
}

static void leave_stopped_job(void) {
  CHECK(setsid() > 0 && WIFSTOPPED(status_of(start_child(stop_until_orphaned), WUNTRACED)));
}

static void orphan_is_continued(void) {
  progress = shared_page();
  join_child(start_child(leave_stopped_job));
  while (*progress == 0) usleep(100);
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {SCENARIO(threads),
                                              SCENARIO(notices),
                                              SCENARIO(stops_itself),
                                              SCENARIO(orphan_is_not_stopped),
                                              SCENARIO(orphan_is_continued),
                                              {0}};
  return run_scenario(scenarios, argv[1]);
}
