#include "core/process/own_limits.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <exception>
#include <optional>

#include "core/error.h"

namespace tally::process {
namespace {

constexpr size_t usual_stack_size = size_t{8} << 20;

std::optional<rlimit> inherited_descriptor_limit;

void raise_descriptor_limit() {
  rlimit limit{};
  if (inherited_descriptor_limit || ::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  inherited_descriptor_limit = limit;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

// Unlike SIG_IGN, a handler does not pass through exec.
void survive_file_size_limit() {
  struct sigaction action{};
  ::sigaction(SIGXFSZ, nullptr, &action);
  if (action.sa_handler == SIG_IGN) return;
  action.sa_handler = [](int /*signal*/) {};
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGXFSZ, &action, nullptr);
}

// A hard limit cannot be raised, but it binds only the stack that the kernel made. The work stays on the main thread,
// whose id other processes know.
int run_on_new_stack(const std::function<int()>& work) {
  pthread_attr_t for_threads;
  ::pthread_attr_init(&for_threads);
  ::pthread_attr_setstacksize(&for_threads, usual_stack_size);
  ::pthread_setattr_default_np(&for_threads);
  ::pthread_attr_destroy(&for_threads);

  void* stack = ::mmap(nullptr, usual_stack_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (stack == MAP_FAILED) throw os_error(errno, "map a stack", "raise the stack size limit (ulimit -s)");
  ::mprotect(stack, ::getpagesize(), PROT_NONE);

  // makecontext() passes no pointers.
  static struct {
    const std::function<int()>* work;
    int result;
    std::exception_ptr failure;
  } call;
  call.work = &work;
  const auto enter = [] {
    try {
      call.result = (*call.work)();
    } catch (...) {
      call.failure = std::current_exception();
    }
  };
  ucontext_t caller;
  ucontext_t callee;
  ::getcontext(&callee);
  callee.uc_stack = {.ss_sp = stack, .ss_size = usual_stack_size};
  callee.uc_link = &caller;
  ::makecontext(&callee, enter, 0);
  ::swapcontext(&caller, &callee);
  call.work = nullptr;
  if (call.failure) std::rethrow_exception(call.failure);
  return call.result;
}

}  // namespace

int run_with_own_limits(const std::function<int()>& work) {
  raise_descriptor_limit();
  survive_file_size_limit();
  rlimit stack{};
  ::getrlimit(RLIMIT_STACK, &stack);
  return stack.rlim_cur < usual_stack_size ? run_on_new_stack(work) : work();
}

void restore_inherited_limits() {
  if (inherited_descriptor_limit) ::setrlimit(RLIMIT_NOFILE, &*inherited_descriptor_limit);
}

}  // namespace tally::process
