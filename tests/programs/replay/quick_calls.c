// System calls that need no stop. `quick_calls SCENARIO [NUMBER]` checks what it can, and prints a hash of all it saw.
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: errno %d\n", __LINE__, errno), exit(1)))

enum { page = 4096, futex_wake_private = 129 };

static uint64_t hash;
static long number;
static char big[3 << 20];
long target;  // tests watch this

static long see(long value) {
  hash = (hash ^ (uint64_t)(value < 0 ? -errno : value)) * 0x100000001b3 + 1;
  return value;
}

static long see_bytes(const void* bytes, long size) {
  for (long i = 0; i < size; i += 1 + size / 64) see(((const unsigned char*)bytes)[i]);
  return see(size);
}

static unsigned below(uint64_t* state, unsigned limit) {
  *state = *state * 6364136223846793005 + 1442695040888963407;
  return (unsigned)(*state >> 33) % limit;
}

// A file whose word N is N.
static int counting_file(long words) {
  const int file = open("counting", O_RDWR | O_CREAT | O_EXCL, 0600);
  CHECK(file >= 0 && unlink("counting") == 0);
  for (long i = 0; i < words; ++i) CHECK(write(file, &i, sizeof i) == sizeof i);
  CHECK(lseek(file, 0, SEEK_SET) == 0);
  return file;
}

// Word N goes to `target` by the Nth pread, whose offset says so.
__attribute__((noinline)) static void words(void) {
  const int file = counting_file(number);
  for (long i = 0; i < number; ++i) {
    CHECK(pread(file, &target, sizeof target, i * 8) == sizeof target);
    CHECK(target == i);
  }
}

static int channels[4];  // a pipe and a pair of sockets, none of which waits
static int poller;

static void file_call(uint64_t* state, int* file) {
  char name[8], other[8], bytes[600];
  sprintf(name, "d/%u", below(state, 4));
  sprintf(other, "d/%u", below(state, 4));
  const size_t size = below(state, sizeof bytes);
  memset(bytes, (int)size, sizeof bytes);
  const struct iovec halves[] = {{bytes + size / 2, size - size / 2}, {bytes, size / 2}};
  struct stat status = {0};
  switch (below(state, 14)) {
    case 0: close(*file), *file = (int)see(open(name, O_RDWR | O_CREAT | (size % 2 ? O_EXCL : 0), 0600)); break;
    case 1: close(*file), *file = (int)see(open(size % 4 ? name : "/dev/urandom", O_RDONLY)); break;
    case 2: see_bytes(bytes, read(*file, bytes, size)); break;
    case 3: see_bytes(bytes, readv(*file, halves, 2)); break;
    case 4: see_bytes(bytes, pread(*file, bytes, size, below(state, 900))); break;
    case 5: see(write(*file, bytes, size)); break;
    case 6: see(writev(*file, halves, 2)); break;
    case 7: see(lseek(*file, (long)size, SEEK_SET)); break;
    case 8: see(size % 2 ? stat(name, &status) : fstat(*file, &status)), see(status.st_size); break;
    case 9: see(size % 2 ? rename(name, other) : unlink(name)); break;
    case 10: see(access(name, R_OK)), see(fcntl(*file, F_GETFL)); break;
    case 11: see_bytes(bytes, readlink(size % 2 ? name : "/proc/self", bytes, sizeof bytes)); break;
    // The number comes to stand for another kind of file.
    case 12: see(dup2(channels[below(state, 4)], *file)); break;
    default: {
      DIR* folder = opendir("d");
      while (readdir(folder) != NULL) see(1);
      closedir(folder);
    }
  }
}

static void other_call(uint64_t* state) {
  static char bytes[40000];
  const size_t size = below(state, below(state, 8) == 0 ? sizeof bytes : 100);
  const int channel = channels[below(state, 4)];
  struct timespec now;
  struct timeval date;
  struct epoll_event ready[4];
  switch (below(state, 12)) {
    case 0: memset(bytes, (int)size, size), see(write(channel, bytes, size)); break;
    case 1: see_bytes(bytes, read(channel, bytes, size)); break;
    case 2: see(send(channel, bytes, size, MSG_NOSIGNAL)); break;
    case 3: see_bytes(bytes, recv(channel, bytes, size, size % 2 ? MSG_PEEK : 0)); break;
    case 4: see(poll(&(struct pollfd){channel, size % 2 ? POLLIN : POLLOUT}, 1, size % 16 == 1)); break;
    case 5: see(epoll_wait(poller, ready, 4, 0)); break;
    case 6: see(clock_gettime((clockid_t)below(state, 4), &now)), see(now.tv_sec), see(now.tv_nsec); break;
    case 7: see(gettimeofday(&date, NULL)), see(date.tv_usec), see(time(NULL)); break;
    case 8: see_bytes(bytes, getrandom(bytes, size % 1500, 0)); break;
    case 9: see(getpid()), see(gettid()); break;
    case 10: see(syscall(SYS_futex, &poller, futex_wake_private, 1)); break;
    default: {
      const int file = open("/proc/self/schedstat", O_RDONLY);
      see_bytes(bytes, read(file, bytes, 30));
      close(file);
    }
  }
}

// The hash is shared, so it shows the schedule too.
static void* random_calls(void* seed) {
  uint64_t state = (uintptr_t)seed;
  int file = -1;
  for (int i = 0; i < 1200; ++i) below(&state, 2) ? file_call(&state, &file) : other_call(&state);
  return NULL;
}

// With an odd seed, in three threads.
static void mixture(void) {
  CHECK(mkdir("d", 0700) == 0 && pipe2(channels, O_NONBLOCK) == 0);
  CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, channels + 2) == 0);
  poller = epoll_create1(0);
  for (int i = 0; i < 4; ++i) CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, channels[i], &(struct epoll_event){EPOLLIN}) == 0);
  pthread_t threads[2];
  const int others = number % 2 ? 2 : 0;
  for (int i = 0; i < others; ++i) CHECK(pthread_create(&threads[i], NULL, random_calls, (void*)(number * 7 + i)) == 0);
  random_calls((void*)number);
  for (int i = 0; i < others; ++i) CHECK(pthread_join(threads[i], NULL) == 0);
  for (char name[] = "d/0"; name[2] < '4'; ++name[2]) unlink(name);
  CHECK(rmdir("d") == 0);
}

// Writes that do not fit, and reads that must wait. With NUMBER 1, through a socket.
static void stream(void) {
  int ends[2];
  CHECK((number ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends)) == 0);
  uint64_t state = 1;
  for (size_t i = 0; i < sizeof big; i += 97) big[i] = (char)i;
  if (fork() == 0) {
    for (size_t done = 0, size; done < sizeof big; done += size) {
      size = 1 + below(&state, below(&state, 50) ? 3000 : 300000);
      if (size > sizeof big - done) size = sizeof big - done;
      CHECK(write(ends[1], big + done, size) == (long)size);
    }
    _exit(0);
  }
  close(ends[1]);
  static char piece[9000];
  size_t done = 0;
  for (long got; (got = see(read(ends[0], piece, 1 + below(&state, sizeof piece)))) != 0; done += got) {
    CHECK(got > 0 && memcmp(piece, big + done, got) == 0);
  }
  int status;
  CHECK(done == sizeof big && wait(&status) > 0 && status == 0);
}

// Reads that fill the buffer, and one that is larger.
static void large(void) {
  const int file = counting_file(0);
  for (size_t i = 0; i < sizeof big; i += 97) big[i] = (char)(i / 97);
  CHECK(write(file, big, sizeof big) == sizeof big);
  static char copy[sizeof big];
  for (size_t size = 3 << 10; size <= sizeof big; size *= 32) {
    memset(copy, 0, sizeof copy);
    for (size_t at = 0; at < sizeof big; at += size) CHECK(pread(file, copy + at, size, (long)at) == (long)size);
    CHECK(memcmp(copy, big, sizeof big) == 0);
  }
}

static void on_fault(int signal) { _exit(signal); }

static void faults(void) {
  char* const start = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char* const end = start + page;
  CHECK(munmap(end, page) == 0);
  // If Tally's own code faulted now, the kernel would reset the handler.
  sigset_t all;
  sigfillset(&all);
  CHECK(signal(SIGSEGV, on_fault) != SIG_ERR && sigprocmask(SIG_BLOCK, &all, NULL) == 0);
  const int file = counting_file(100), random = open("/dev/urandom", O_RDONLY);
  int ends[2];
  CHECK(pipe2(ends, O_NONBLOCK) == 0);
  for (int round = 0; round < 100; ++round) {
    CHECK(pread(file, end, 8, 0) == -1 && errno == EFAULT);
    see(pread(file, end - 40, 80, round)), see_bytes(end - 40, 40);
    see(preadv(file, (struct iovec[]){{start, 16}, {end, 16}}, 2, round)), see_bytes(start, 16);
    CHECK(readv(file, (struct iovec*)end, 1) == -1 && errno == EFAULT);
    CHECK(write(ends[1], end, 8) == -1 && errno == EFAULT && write(ends[1], "12345678", 8) == 8);
    CHECK(read(ends[0], end - 4, 8) == -1 && errno == EFAULT);
    see_bytes(end - 4, 4), see_bytes(start, read(ends[0], start, 99));
    CHECK(syscall(SYS_fstat, file, end - 8) == -1 && errno == EFAULT);
    CHECK(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, end) == -1 && errno == EFAULT);
    CHECK(syscall(SYS_getrandom, end, 8, 0) == -1 && read(random, end, 8) == -1 && errno == EFAULT);
    CHECK(syscall(SYS_open, end, O_RDONLY) == -1 && syscall(SYS_access, 8, 0) == -1 && errno == EFAULT);
    memcpy(end - 3, "/pr", 3);
    CHECK(open(end - 3, O_RDONLY) == -1 && errno == EFAULT);
    memcpy(end - 2, "/", 2);
    CHECK(access(end - 2, F_OK) == 0);
    // /dev/null takes this without a look at the bytes.
    see(write(STDERR_FILENO, start, 1)), see(write(STDERR_FILENO, end, 8));
  }
  CHECK(signal(SIGSEGV, SIG_DFL) == on_fault);
}

static volatile sig_atomic_t alarms;

// It must find itself in the program's code, and may make calls of its own.
static void on_alarm(int signal, siginfo_t* info, void* context) {
  Dl_info place;
  const int saved = errno;
  CHECK(dladdr((void*)((ucontext_t*)context)->uc_mcontext.gregs[REG_RIP], &place) != 0 && getpid() > 0);
  errno = saved;
  ++alarms;
}

// No call may be lost or made twice. On a busy machine, few rounds would fit between the signals.
static void storm(void) {
  const int file = counting_file(512);
  int ends[2];
  CHECK(pipe(ends) == 0);
  CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = on_alarm, .sa_flags = SA_SIGINFO}, NULL) == 0);
  CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL) == 0);
  for (long i = 0; alarms < number || i < 1000; ++i) {
    long word[2];
    if (i % 512 == 0) CHECK(lseek(file, 0, SEEK_SET) == 0);
    CHECK(read(file, word, 8) == 8 && word[0] == i % 512);
    CHECK(write(ends[1], &i, 8) == 8 && read(ends[0], word, 16) == 8 && word[0] == i);
    see(alarms);
  }
}

// Signals that the calls themselves bring on.
static void raised(void) {
  const struct sigaction action = {.sa_sigaction = on_alarm, .sa_flags = SA_SIGINFO};
  CHECK(sigaction(SIGPIPE, &action, NULL) == 0 && sigaction(SIGUSR1, &action, NULL) == 0);
  sigset_t one;
  sigemptyset(&one), sigaddset(&one, SIGUSR1);
  int ends[2];
  CHECK(pipe(ends) == 0 && close(ends[0]) == 0);
  for (int i = 0; i < 30; ++i) {
    CHECK(write(ends[1], "", 1) == -1 && errno == EPIPE && alarms == 2 * i + 1);
    CHECK(sigprocmask(SIG_BLOCK, &one, NULL) == 0 && raise(SIGUSR1) == 0 && getpid() > 0 && alarms == 2 * i + 1);
    CHECK(sigprocmask(SIG_UNBLOCK, &one, NULL) == 0 && alarms == 2 * i + 2);
  }
}

static void lines(void) {
  for (long i = 0; i < number; ++i) dprintf(i % 100 == 99 ? STDERR_FILENO : STDOUT_FILENO, "line %ld\n", i);
}

// The vDSO's own functions agree with the system calls.
static void vdso(void) {
  void* const library = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
  CHECK(library != NULL && memcmp((void*)getauxval(AT_SYSINFO_EHDR), "\177ELF", 4) == 0);
  int (*const get_time)(clockid_t, struct timespec*) = dlvsym(library, "__vdso_clock_gettime", "LINUX_2.6");
  int (*const get_resolution)(clockid_t, struct timespec*) = dlvsym(library, "__vdso_clock_getres", "LINUX_2.6");
  int (*const get_date)(struct timeval*, void*) = dlvsym(library, "__vdso_gettimeofday", "LINUX_2.6");
  time_t (*const get_seconds)(time_t*) = dlvsym(library, "__vdso_time", "LINUX_2.6");
  int (*const get_cpu)(unsigned*, unsigned*, void*) = dlvsym(library, "__vdso_getcpu", "LINUX_2.6");
  CHECK(get_time && get_resolution && get_date && get_seconds && get_cpu);
  struct timespec before, now, after;
  struct timeval date;
  unsigned cpu = UINT32_MAX;
  syscall(SYS_clock_gettime, CLOCK_REALTIME, &before);
  CHECK(get_time(CLOCK_REALTIME, &now) == 0 && get_date(&date, NULL) == 0);
  syscall(SYS_clock_gettime, CLOCK_REALTIME, &after);
  CHECK(before.tv_sec <= now.tv_sec && now.tv_sec <= date.tv_sec && date.tv_sec <= after.tv_sec);
  CHECK(get_seconds(NULL) >= before.tv_sec - 1 && get_cpu(&cpu, NULL, NULL) == 0 && cpu != UINT32_MAX);
  see(now.tv_nsec), see(date.tv_usec), see(cpu);
  CHECK(get_resolution(CLOCK_MONOTONIC, &now) == 0 && now.tv_nsec > 0);
}

// What calls and returns leave below the stack pointer.
__attribute__((noinline)) static long descend(long depth) {
  return depth == 0 ? getpid() : see(descend(depth - 1) > 0);
}

static void dead_stack(void) {
  for (int round = 0; round < 3; ++round) {
    descend(8);
    uintptr_t dead[16];
    const volatile uintptr_t* top;
    __asm__ volatile("mov %%rsp, %0" : "=r"(top));
    for (int i = 0; i < 16; ++i) dead[i] = top[-1 - i];
    int found = 0;
    for (int i = 0; i < 16; ++i) found += dead[i] - (uintptr_t)descend < 100, see((long)(dead[i] >> 1));
    CHECK(found >= 4);
  }
}

int main(int count, char** arguments) {
  static const struct {
    const char* name;
    void (*run)(void);
  } scenarios[] = {{"words", words},   {"mixture", mixture},      {"stream", stream}, {"large", large},
                   {"faults", faults}, {"storm", storm},          {"raised", raised}, {"lines", lines},
                   {"vdso", vdso},     {"dead-stack", dead_stack}};
  number = count > 2 ? atol(arguments[2]) : 0;
  for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; ++i) {
    if (strcmp(arguments[1], scenarios[i].name) != 0) continue;
    scenarios[i].run();
    printf("%016lx\n", hash);
    return 0;
  }
  return 2;
}
