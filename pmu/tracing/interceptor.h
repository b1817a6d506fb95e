// An interceptor stands between a program and the kernel for some system calls. It can change a call, answer it in the
// kernel's place, or change its result. Any tracing driver runs them, as an ordered chain.
#pragma once

#include <array>
#include <memory>
#include <unordered_map>

#include "core/process/seccomp.h"
#include "pmu/observer.h"

namespace tally::pmu {

struct Syscall {
  long number = 0;
  std::array<uint64_t, 6> arguments{};

  // From the registers at its entry.
  static Syscall of(const process::Registers& registers);
};

// What a driver lets an interceptor do to a thread, which need not be the one that makes the call.
class InterceptedThread : public Thread {
 public:
  // Asks that the thread stop, and stay stopped until release(). SyscallInterceptor::thread_held follows, unless it
  // is_held() at once.
  virtual void hold() = 0;
  virtual void release() = 0;
  // Whether it has stopped for hold(), so that its registers are the program's and can be read.
  virtual bool is_held() const = 0;
  // Ends a call whose verdict was `wait`.
  virtual void answer(int64_t result) = 0;
};

struct Verdict {
  enum Kind : uint8_t {
    pass,    // on to the next interceptor, and then to the kernel
    answer,  // the call is not made, and this is its result
    wait,    // the thread stays in the call until InterceptedThread::answer()
  };

  Kind kind = pass;
  int64_t result = 0;

  static Verdict answer_with(int64_t result) { return {answer, result}; }
};

class SyscallInterceptor {
 public:
  virtual ~SyscallInterceptor() = default;

  // The calls that it is shown.
  virtual std::vector<process::SeccompRule> syscalls() const = 0;
  // Whether it is shown every call of this thread that stops for any reason.
  virtual bool wants_all(InterceptedThread& /*thread*/) const { return false; }
  // It may change the number and arguments in `call`. The program gets its own back afterwards.
  virtual Verdict entered(InterceptedThread& thread, Syscall& call) = 0;
  // For a call that it has passed, as it was shown. Returns the result for the program.
  virtual int64_t exited(InterceptedThread& /*thread*/, const Syscall& /*call*/, int64_t result) { return result; }

  virtual void thread_started(InterceptedThread& /*thread*/, InterceptedThread* /*parent*/) {}
  virtual void program_loaded(InterceptedThread& /*thread*/) {}
  virtual void thread_held(InterceptedThread& /*thread*/) {}
  virtual void thread_ending(InterceptedThread& /*thread*/) {}
};

// A call goes through the interceptors in order, and its result comes back through them in reverse.
class InterceptorChain {
 public:
  void add(std::unique_ptr<SyscallInterceptor> interceptor);

  std::vector<process::SeccompRule> syscalls() const;
  // For a thread at the entry to a call.
  bool wants(InterceptedThread& thread) const;

  // At the entry to a call. If the verdict is not `pass`, the driver must keep the kernel from making it.
  Verdict enter(InterceptedThread& thread);
  // When a call has its result, whoever gave it. It does nothing for one that enter() has not seen.
  void exit(InterceptedThread& thread);

  void thread_started(InterceptedThread& thread, InterceptedThread* parent);
  void program_loaded(InterceptedThread& thread);
  void thread_held(InterceptedThread& thread);
  void thread_ending(InterceptedThread& thread);

 private:
  struct Member {
    std::unique_ptr<SyscallInterceptor> interceptor;
    std::vector<process::SeccompRule> rules;

    bool wants(InterceptedThread& thread) const;
  };
  struct OpenCall {
    Syscall asked;
    Syscall made;
    std::vector<std::pair<SyscallInterceptor*, Syscall>> passed;

    void restore_arguments(process::Task& task) const;
  };

  std::vector<Member> members_;
  std::unordered_map<const InterceptedThread*, OpenCall> calls_;
};

}  // namespace tally::pmu
