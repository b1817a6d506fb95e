// Gets its own ids and the time from the kernel in many ways. Each line says whether one way agrees with getpid() or
// clock_gettime(), so natively every line ends in 1.
#include <dirent.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/timex.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void say(const char* way, int agrees) { printf("%s %d\n", way, agrees); }

static int is_now(long date) { return labs(date - time(NULL)) < 30; }

// The number that follows `label` in a file, which is read a byte at a time, as shells do.
static long number_in(const char* label, const char* format, int argument) {
  static char text[1 << 20];
  char path[64];
  snprintf(path, sizeof path, format, argument);
  const int file = open(path, O_RDONLY);
  size_t size = 0;
  for (ssize_t got; (got = read(file, text + size, size < 20 ? 1 : sizeof text - 1 - size)) > 0;) size += got;
  close(file);
  text[size] = 0;
  const char* found = strstr(text, label);
  return found ? atol(found + strlen(label)) : -1;
}

static void signals(void) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR1);
  sigaddset(&set, SIGALRM);
  sigprocmask(SIG_BLOCK, &set, NULL);
  const int source = signalfd(-1, &set, 0);
  struct signalfd_siginfo record;
  kill(getpid(), SIGUSR1);
  say("signalfd", read(source, &record, sizeof record) > 0 && (int)record.ssi_pid == getpid());
  ualarm(100, 0);
  say("signalfd-timer",
      read(source, &record, sizeof record) > 0 && record.ssi_pid == 0 && record.ssi_code == SI_KERNEL);
  siginfo_t info;
  sigqueue(getpid(), SIGUSR1, (union sigval){0});
  say("sigqueue", sigwaitinfo(&set, &info) == SIGUSR1 && info.si_pid == getpid());
}

static void owners(void) {
  int pair[2], owner = getpid();
  socketpair(AF_UNIX, SOCK_DGRAM, 0, pair);
  struct f_owner_ex extended = {F_OWNER_PID, getpid()};
  say("F_SETOWN_EX", fcntl(pair[0], F_SETOWN_EX, &extended) == 0 && extended.pid == getpid());
  say("F_GETOWN", fcntl(pair[0], F_GETOWN) == getpid() && syscall(SYS_fcntl, pair[0], F_GETOWN) == getpid());
  say("FIOSETOWN",
      ioctl(pair[1], FIOSETOWN, &owner) == 0 && ioctl(pair[1], FIOGETOWN, &owner) == 0 && owner == getpid());
  struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, getpid()};
  struct __user_cap_data_struct data[2];
  say("capget", syscall(SYS_capget, &header, data) == 0);
  clockid_t clock;
  timer_t timer;
  clock_getcpuclockid(getpid(), &clock);
  say("cpu-clock", timer_create(clock, &(struct sigevent){.sigev_notify = SIGEV_NONE}, &timer) == 0);
}

static void sockets(void) {
  int pair[2], yes = 1;
  socketpair(AF_UNIX, SOCK_DGRAM, 0, pair);
  struct ucred peer;
  socklen_t size = sizeof peer;
  say("SO_PEERCRED", getsockopt(pair[0], SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.pid == getpid());

  setsockopt(pair[1], SOL_SOCKET, SO_PASSCRED, &yes, sizeof yes);
  setsockopt(pair[1], SOL_SOCKET, SO_TIMESTAMP, &yes, sizeof yes);
  _Alignas(struct cmsghdr) char space[128] = {0};
  struct msghdr message = {.msg_iov = &(struct iovec){&yes, 1},
                           .msg_iovlen = 1,
                           .msg_control = space,
                           .msg_controllen = CMSG_SPACE(sizeof peer)};
  struct cmsghdr* control = CMSG_FIRSTHDR(&message);
  *control = (struct cmsghdr){CMSG_LEN(sizeof peer), SOL_SOCKET, SCM_CREDENTIALS};
  memcpy(CMSG_DATA(control), &(struct ucred){getpid(), getuid(), getgid()}, sizeof peer);
  say("send-credentials", sendmsg(pair[0], &message, 0) == 1);
  message.msg_controllen = sizeof space;
  if (recvmsg(pair[1], &message, MSG_DONTWAIT) < 0) return;
  for (control = CMSG_FIRSTHDR(&message); control; control = CMSG_NXTHDR(&message, control)) {
    if (control->cmsg_type == SCM_CREDENTIALS) say("SCM_CREDENTIALS", *(int*)CMSG_DATA(control) == getpid());
    if (control->cmsg_type == SCM_TIMESTAMP) say("SCM_TIMESTAMP", is_now(*(long*)CMSG_DATA(control)));
  }
}

static void system_v(void) {
  const int semaphore = semget(IPC_PRIVATE, 1, 0600);
  struct semid_ds semaphore_state;
  semop(semaphore, &(struct sembuf){0, 1, 0}, 1);
  semctl(semaphore, 0, IPC_STAT, &semaphore_state);
  say("semaphore", semctl(semaphore, 0, GETPID) == getpid() && is_now(semaphore_state.sem_otime));
  semctl(semaphore, 0, IPC_RMID);

  const int queue = msgget(IPC_PRIVATE, 0600);
  struct msqid_ds queue_state;
  msgsnd(queue, &(long){1}, 0, 0);
  msgctl(queue, IPC_STAT, &queue_state);
  say("queue", queue_state.msg_lspid == getpid() && is_now(queue_state.msg_stime) && queue_state.msg_rtime == 0);
  msgctl(queue, IPC_RMID, NULL);

  const int segment = shmget(IPC_PRIVATE, 4096, 0600);
  struct shmid_ds segment_state;
  shmctl(segment, IPC_STAT, &segment_state);
  say("segment", segment_state.shm_cpid == getpid() && is_now(segment_state.shm_ctime));
  shmctl(segment, IPC_RMID, NULL);
}

static void child(void) {
  const int file = fileno(tmpfile()), parent = getpid();
  struct flock lock = {.l_type = F_WRLCK};
  fcntl(file, F_SETLK, &lock);
  char holder[32];
  snprintf(holder, sizeof holder, "WRITE %d ", parent);
  say("fdinfo-lock", number_in(holder, "/proc/self/fdinfo/%d", file) >= 0);
  const int pid = fork();
  if (pid == 0)
    _exit(fcntl(file, F_GETLK, &lock) == 0 && lock.l_pid == parent &&
          number_in("PPid:", "/proc/self/status", 0) == parent);
  const int handle = syscall(SYS_pidfd_open, pid, 0);
  say("pidfd", number_in("\nPid:", "/proc/self/fdinfo/%d", handle) == pid);
  siginfo_t info;
  say("waitid", waitid(P_PIDFD, handle, &info, WEXITED) == 0 && info.si_pid == pid);
  say("F_GETLK", info.si_status == 1);
}

static void* in_thread(void* unused) {
  char link[64] = {0}, expected[64];
  snprintf(expected, sizeof expected, "%d/task/%d", getpid(), gettid());
  say("thread-self", readlink("/proc/thread-self", link, sizeof link) > 0 && !strcmp(link, expected));
  DIR* tasks = opendir("/proc/self/task");
  int known = 0, others = 0;
  for (const struct dirent* entry; (entry = readdir(tasks));) {
    const int id = atoi(entry->d_name);
    known += id == getpid() || id == gettid();
    others += id != 0;
  }
  say("task-list", known == 2 && others == 2);
  // Sanitizers list threads with the older call, in whose records the name is at byte 18.
  char records[512];
  const long size = syscall(SYS_getdents, open("/proc/self/task", O_RDONLY), records, sizeof records);
  for (long at = 0; at < size; at += *(unsigned short*)&records[at + 16]) known += atoi(&records[at + 18]) == gettid();
  say("old-task-list", known == 3);
  snprintf(link, sizeof link, "%d/stat", gettid());
  say("relative-path", openat(dirfd(tasks), link, O_RDONLY) >= 0);
  return unused;
}

static void proc(void) {
  char link[32] = {0};
  say("self", readlink("/proc/self", link, sizeof link) > 0 && atoi(link) == getpid());
  say("stat",
      number_in("", "/proc/%d/stat", getpid()) == getpid() && number_in(") R", "/proc/self/stat", 0) == getppid());
  say("status", number_in("Tgid:", "/proc/self/status", 0) == getpid());
  struct timespec boot;
  clock_gettime(CLOCK_BOOTTIME, &boot);
  say("uptime", labs(number_in("", "/proc/uptime", 0) - boot.tv_sec) < 30);
  say("btime", is_now(number_in("btime", "/proc/stat", 0) + boot.tv_sec));
  pthread_t thread;
  pthread_create(&thread, NULL, in_thread, NULL);
  pthread_join(thread, NULL);
}

static void clocks(void) {
  struct timex state = {0};
  say("adjtimex", adjtimex(&state) >= 0 && is_now(state.time.tv_sec));
  struct itimerspec setting = {{0, 1000000}};
  clock_gettime(CLOCK_REALTIME, &setting.it_value);
  const int timer = timerfd_create(CLOCK_REALTIME, 0), copy = dup(timer);
  timerfd_settime(timer, TFD_TIMER_ABSTIME, &setting, NULL);
  close(timer);
  usleep(5000);
  uint64_t expirations = 0;
  say("timerfd",
      poll(&(struct pollfd){copy, POLLIN}, 1, 5000) == 1 && read(copy, &expirations, 8) == 8 && expirations >= 5);
  close(copy);
}

static long legacy_call(long number, long first, long second) {
  __asm__ volatile("int $0x80" : "+a"(number) : "b"(first), "c"(second) : "memory", "r8", "r9", "r10", "r11");
  return number;
}

int main(int argc, char** argv) {
  if (argc > 1 && !strcmp(argv[1], "int80")) {
    enum { legacy_time = 13, legacy_getpid = 20, legacy_kill = 37, legacy_gettid = 224 };
    say("getpid", legacy_call(legacy_getpid, 0, 0) == getpid() && legacy_call(legacy_gettid, 0, 0) == gettid());
    say("kill", legacy_call(legacy_kill, getpid(), 0) == 0);
    say("time", is_now(legacy_call(legacy_time, 0, 0)));
    return 0;
  }
  signals();
  owners();
  sockets();
  system_v();
  child();
  proc();
  clocks();
}
