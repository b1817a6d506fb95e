// The less common parts of Linux. Each check branches on what the kernel wrote, so a replay that lacks it diverges.
#include <linux/ethtool.h>
#include <linux/fiemap.h>
#include <linux/keyctl.h>
#include <linux/landlock.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>

#include "scenarios.h"

static int segment;

static void write_to_segment(void) {
  char* own = shmat(segment, NULL, 0);
  CHECK(own[page] == 'a');
  own[2 * page] = 'b';
  CHECK(shmdt(own) == 0);
}

static void segments(void) {
  segment = shmget(IPC_PRIVATE, 3 * page, 0600);
  char* first = shmat(segment, NULL, 0);
  first[page] = 'a';
  CHECK(shmdt(first) == 0);
  join_child(start_child(write_to_segment));

  first = shmat(segment, NULL, 0);
  const char* second = shmat(segment, NULL, SHM_RDONLY);
  CHECK(shmctl(segment, IPC_RMID, NULL) == 0);
  first[0] = 'c';
  CHECK(second[0] == 'c' && second[page] == 'a' && second[2 * page] == 'b');
  CHECK(mprotect(first + page, page, PROT_NONE) == 0 && shmdt(first) == 0);
  const char* fresh = mmap(first, 3 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  CHECK(fresh == first && fresh[0] == 0);
}

static void semaphores(void) {
  const int set = semget(IPC_PRIVATE, 3, 0600);
  unsigned short given[] = {4, 5, 6}, got[3] = {0};
  struct seminfo limits = {0};
  CHECK(semctl(set, 0, SETALL, given) == 0 && semctl(set, 0, GETALL, got) == 0 && got[2] == 6);
  CHECK(semctl(set, 0, IPC_INFO, &limits) >= 0 && limits.semmsl > 0);
  CHECK(semctl(set, 0, IPC_RMID) == 0);
}

static void* compare_ids(void* mutex) {
  CHECK(pthread_mutex_lock(mutex) == 0);
  return NULL;
}

// The C library knows each thread by the id that clone wrote, and the kernel compares that with its own.
static void be_init(void) {
  CHECK(getpid() == 1);
  pthread_mutexattr_t kind;
  pthread_mutexattr_init(&kind);
  pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_t mutex;
  pthread_mutex_init(&mutex, &kind);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, compare_ids, &mutex) == 0 && pthread_join(thread, NULL) == 0);
  CHECK(pthread_mutex_lock(&mutex) == EOWNERDEAD && (mutex.__data.__lock & 0xffffff) == 1);
  start_child((void (*)(void))pause);  // the end of this process kills it
}

static void write_text(const char* path, const char* text) {
  const int file = open(path, O_WRONLY);
  NEED(write(file, text, strlen(text)) > 0);
  close(file);
}

static void namespaces(void) {
  char users[32], groups[32], name[8] = "";
  sprintf(users, "0 %d 1", getuid());
  sprintf(groups, "0 %d 1", getgid());
  NEED(unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWNET) == 0);
  write_text("/proc/self/setgroups", "deny");
  write_text("/proc/self/uid_map", users);
  write_text("/proc/self/gid_map", groups);
  NEED(sethostname("inner", 5) == 0);
  CHECK(gethostname(name, sizeof name) == 0 && strcmp(name, "inner") == 0);
  mkdir("root", 0700);
  NEED(mount("none", "root", "tmpfs", 0, NULL) == 0);
  CHECK(chroot("root") == 0 && chdir("/") == 0 && access("/proc", F_OK) != 0);
  segments();
  const int file = open("/file", O_RDWR | O_CREAT, 0600);
  CHECK(write(file, "x", 1) == 1 && *(char*)mmap(NULL, 1, PROT_READ, MAP_PRIVATE, file, 0) == 'x');
}

static void process_namespace(void) {
  NEED(unshare(CLONE_NEWUSER | CLONE_NEWPID) == 0);
  join_child(start_child(be_init));
}

static void keys(void) {
  char text[64] = "";
  const long key = syscall(SYS_add_key, "user", "tally-test", "secret", 6, KEY_SPEC_PROCESS_KEYRING);
  NEED(key > 0);
  CHECK(syscall(SYS_keyctl, KEYCTL_READ, key, text, sizeof text) == 6 && strcmp(text, "secret") == 0);
  CHECK(syscall(SYS_keyctl, KEYCTL_DESCRIBE, key, text, sizeof text) > 0 && strstr(text, "tally-test"));
}

static void landlock(void) {
  const struct landlock_ruleset_attr rules = {LANDLOCK_ACCESS_FS_READ_FILE};
  const long set = syscall(SYS_landlock_create_ruleset, &rules, sizeof rules, 0);
  NEED(set >= 0);
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && syscall(SYS_landlock_restrict_self, set, 0) == 0);
  CHECK(open("/proc/self/exe", O_RDONLY) < 0 && errno == EACCES);
}

static volatile int first_word, second_word;

static void await_words(void) {
  while (second_word == 0) continue;
  CHECK(first_word == 11 && second_word == 22);
}

static void other_memory(void) {
  const pid_t child = start_child(await_words);
  int value = 11;
  const struct iovec ours = {&value, sizeof value}, theirs = {(void*)&first_word, sizeof value};
  char path[32];
  sprintf(path, "/proc/%d/mem", child);
  const int memory = open(path, O_RDWR);
  const int is_allowed = memory >= 0 && process_vm_writev(child, &ours, 1, &theirs, 1, 0) == sizeof value;
  if (!is_allowed) kill(child, SIGKILL);
  NEED(is_allowed);
  value = 0;
  CHECK(process_vm_readv(child, &ours, 1, &theirs, 1, 0) == sizeof value && value == 11 && first_word == 0);
  value = 22;
  CHECK(lseek(memory, (off_t)&second_word, SEEK_SET) > 0 && write(memory, &value, sizeof value) == sizeof value);
  join_child(child);
}

static __attribute__((noipa)) int answer(void) { return 1; }

static void own_code(void) {
  const unsigned char return_two[] = {0xb8, 2, 0, 0, 0, 0xc3};
  CHECK(answer() == 1);
  NEED(pwrite(open("/proc/self/mem", O_RDWR), return_two, sizeof return_two, (off_t)answer) > 0);
  CHECK(answer() == 2);
}

static int new_file(void) { return open("data", O_RDWR | O_CREAT | O_TRUNC, 0600); }

static void sparse_file(void) {
  const off_t far = (off_t)100 << 30;
  const int file = new_file();
  NEED(pwrite(file, "end", 3, far) == 3);
  CHECK(*(char*)mmap(NULL, page, PROT_READ, MAP_PRIVATE, file, far) == 'e');
  char* whole = mmap(NULL, far + page, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  CHECK(whole[far + 1] == 'n' && whole[far / 2] == 0);
  CHECK(pwrite(file, "x", 1, far / 2) == 1 && whole[far / 2] == 'x');
  if (fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, far) == 0) CHECK(whole[far / 2] == 0);
  unlink("data");
}

// A private mapping shows each change to its file, until the page has been written through it.
static void shared_and_private(void) {
  const int file = new_file();
  CHECK(ftruncate(file, 2 * page) == 0);
  volatile char* private = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
  private[page] = 'p';
  volatile char* shared = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  shared[0] = shared[page] = 's';
  CHECK(private[0] == 's' && private[page] == 'p');
}

static void changed_under_private(void) {
  const int file = new_file();
  CHECK(write(file, "abc", 3) == 3);
  volatile char* private = mmap(NULL, page, PROT_READ, MAP_PRIVATE, file, 0);
  CHECK(private[2] == 'c' && write(file, "d", 1) == 1 && private[3] == 'd');
  CHECK(pwrite(open("data", O_WRONLY | O_APPEND), "e", 1, 0) == 1 && private[4] == 'e' && private[0] == 'a');
  CHECK(truncate("data", 1) == 0 && private[1] == 0);
}

// Neither the ethtool request, whose buffer is behind a pointer, nor FIEMAP, which is longer than it says, has a row.
static void requests(void) {
  const int socket_end = socket(AF_INET, SOCK_DGRAM, 0);
  struct ifreq interfaces[8] = {0};
  struct ifconf list = {sizeof interfaces, {(char*)interfaces}};
  CHECK(ioctl(socket_end, SIOCGIFCONF, &list) == 0);
  struct ethtool_value link = {ETHTOOL_GLINK, 7};
  struct ifreq request = {.ifr_name = "lo", .ifr_data = (char*)&link};
  const int result = ioctl(socket_end, SIOCETHTOOL, &request);
  printf("%s %d %u\n", interfaces[0].ifr_name, result, link.data);

  const int file = new_file();
  struct fiemap* map = calloc(1, sizeof *map + sizeof(struct fiemap_extent));
  *map = (struct fiemap){.fm_length = page, .fm_flags = FIEMAP_FLAG_SYNC, .fm_extent_count = 1};
  CHECK(write(file, "x", 1) == 1);
  if (ioctl(file, _IOWR('f', 11, struct fiemap), map) == 0) printf("%llu\n", map->fm_extents[0].fe_length);
  CHECK(ioctl(file, 0x1234) < 0);
}

static void failing_calls(void) {
  const struct timespec never = {-1, -1};
  CHECK(syscall(9999) < 0 && errno == ENOSYS);
  CHECK(syscall(SYS_tuxcall) < 0 && errno == ENOSYS);
  CHECK(chroot("/nonexistent") < 0 && clock_settime(CLOCK_MONOTONIC, &never) < 0);
  CHECK(prctl(9999, 0, 0, 0, 0) < 0 && fcntl(0, 9999) < 0);
}

static pthread_mutex_t* robust;

static void die_with_mutex(void) {
  pthread_mutex_lock(robust);
  raise(SIGKILL);
}

static void killed_owner(void) {
  pthread_mutexattr_t kind;
  pthread_mutexattr_init(&kind);
  pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
  pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
  pthread_mutex_init(robust = shared_page(), &kind);
  CHECK(status_of(start_child(die_with_mutex), 0) == SIGKILL && pthread_mutex_lock(robust) == EOWNERDEAD);
}

static void note_code(int signal, siginfo_t* info, void* context) { first_word = info->si_code; }

static void forged_fault(void) {
  siginfo_t info = {.si_signo = SIGSEGV, .si_code = SEGV_ACCERR};
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = note_code, .sa_flags = SA_SIGINFO}, NULL);
  CHECK(syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), SIGSEGV, &info) == 0 && first_word == SEGV_ACCERR);
}

static void fault(void) { *(volatile int*)NULL = 0; }

static void crashing_init(void) {
  NEED(unshare(CLONE_NEWUSER | CLONE_NEWPID) == 0);
  CHECK(WTERMSIG(status_of(start_child(fault), 0)) == SIGSEGV);
}

static void skip_instruction(int signal, siginfo_t* info, void* context) {
  first_word = signal;
  ((ucontext_t*)context)->uc_mcontext.gregs[REG_RIP] += 2;
}

// SIGILL's handler has no stack, so the kernel sends SIGSEGV in its place.
static void lost_frame(void) {
  static char stack[1 << 16];
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
  sigaction(SIGILL, &(struct sigaction){.sa_sigaction = skip_instruction, .sa_flags = SA_SIGINFO}, NULL);
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = skip_instruction, .sa_flags = SA_SIGINFO | SA_ONSTACK}, NULL);
  __asm__ volatile("mov %%rsp, %%rbx; mov $0x8000, %%esp; ud2; mov %%rbx, %%rsp" : : : "rbx", "memory");
  CHECK(first_word == SIGSEGV);
}

static int kill_self(void* unused) { return (int)syscall(SYS_kill, syscall(SYS_getpid), SIGKILL); }

static void cleared_id(void) {
  static char stack[1 << 16];
  first_word = 1;
  const pid_t child =
      clone(kill_self, stack + sizeof stack, CLONE_VM | CLONE_CHILD_CLEARTID | SIGCHLD, NULL, NULL, NULL, &first_word);
  CHECK(status_of(child, 0) == SIGKILL && first_word == 0);
}

static void await_semaphore(void) {
  const int result = semop(segment, &(struct sembuf){0, -1, 0}, 1);
  CHECK(result < 0 && errno == EIDRM);
}

// Natively the count of waiters says when the child waits. Under a scheduler that stays 0, and any sleep will do.
static void removed_semaphore(void) {
  segment = semget(IPC_PRIVATE, 1, 0600);
  const pid_t child = start_child(await_semaphore);
  for (int round = 0; round < 50 && semctl(segment, 0, GETNCNT) == 0; ++round) usleep(10000);
  CHECK(semctl(segment, 0, IPC_RMID) == 0);
  join_child(child);
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {SCENARIO(segments),
                                              SCENARIO(semaphores),
                                              SCENARIO(namespaces),
                                              SCENARIO(process_namespace),
                                              SCENARIO(keys),
                                              SCENARIO(landlock),
                                              SCENARIO(other_memory),
                                              SCENARIO(own_code),
                                              SCENARIO(sparse_file),
                                              SCENARIO(shared_and_private),
                                              SCENARIO(changed_under_private),
                                              SCENARIO(requests),
                                              SCENARIO(failing_calls),
                                              SCENARIO(killed_owner),
                                              SCENARIO(forged_fault),
                                              SCENARIO(crashing_init),
                                              SCENARIO(lost_frame),
                                              SCENARIO(cleared_id),
                                              SCENARIO(removed_semaphore),
                                              {0}};
  return run_scenario(scenarios, argv[1]);
}
