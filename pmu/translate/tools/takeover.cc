#include "pmu/translate/tools/takeover.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "core/process/maps.h"
#include "pmu/translate/supervisor/interceptors/missing_features.h"
#include "pmu/translate/supervisor/remote_memory.h"

namespace tally::pmu::translate {
namespace {

// What the call sets up, if the supervisor would have had to see that.
const char* unmovable_setup(const Syscall& call) {
  if (call.number == SYS_ptrace) return "has used ptrace";
  // With no filter, it only asks what the kernel has.
  if (call.number == SYS_seccomp) return call.arguments[2] != 0 ? "has a sandbox of its own" : nullptr;
  if (call.number != SYS_prctl) return nullptr;
  switch (static_cast<int>(call.arguments[0])) {
    case PR_SET_SECCOMP:
    case PR_SET_NO_NEW_PRIVS:
    case PR_SET_SYSCALL_USER_DISPATCH: return "has a sandbox of its own";
    case PR_SET_DUMPABLE: return "has changed whether it is dumpable";
    default: return nullptr;
  }
}

class BeforeTakeover final : public SyscallInterceptor {
 public:
  explicit BeforeTakeover(std::optional<std::string>& obstacle) : obstacle_(obstacle) {}

  std::vector<process::SeccompRule> syscalls() const override {
    std::vector<process::SeccompRule> rules = missing_features_.syscalls();
    rules.insert(rules.end(), {{SYS_ptrace}, {SYS_seccomp}, {SYS_prctl}, {SYS_perf_event_open}});
    return rules;
  }

  Verdict entered(InterceptedThread& thread, Syscall& call) override {
    if (const char* const setup = unmovable_setup(call)) obstacle_ = setup;
    return missing_features_.entered(thread, call);
  }

  int64_t exited(InterceptedThread& /*thread*/, const Syscall& call, int64_t result) override {
    if (call.number == SYS_perf_event_open && result >= 0) obstacle_ = "has opened a counter of its own";
    return result;
  }

 private:
  MissingFeatures missing_features_;
  std::optional<std::string>& obstacle_;
};

bool is_limited(Pid pid, __rlimit_resource resource) {
  rlimit limit{};
  return ::prlimit(raw(pid), resource, nullptr, &limit) == 0 && limit.rlim_max != RLIM_INFINITY;
}

}  // namespace

std::unique_ptr<SyscallInterceptor> Takeover::interceptor() {
  return std::make_unique<BeforeTakeover>(lasting_obstacle_);
}

std::optional<std::string> Takeover::obstacle(process::Task& task) {
  if (lasting_obstacle_) return lasting_obstacle_;
  if (task.tid() != main_thread(task.pid())) return std::nullopt;
  if (is_limited(task.pid(), RLIMIT_AS) || is_limited(Pid{}, RLIMIT_FSIZE)) {
    return "has a hard limit on its address space or on the size of files";
  }
  if (!create_memory_file(0)) return "may not make files in memory";
  const std::vector<process::MapEntry> maps = process::read_maps(task.tid());
  const auto is_in_the_way = [](const process::MapEntry& entry) { return entry.range.overlaps(runtime_range); };
  if (std::ranges::any_of(maps, is_in_the_way)) return "has memory where the translator keeps its own";
  const auto is_high = [](const process::MapEntry& entry) { return entry.range.begin.value > UINT32_MAX; };
  if (!maps.empty() && std::ranges::none_of(maps, is_high)) return "is a 32-bit program";
  return std::nullopt;
}

void Takeover::take_over(std::span<const RunningThread> threads) {
  supervisor_.adopt(threads);
  while (const auto event = supervisor_.wait()) supervisor_.carry_on(*event);
}

// Its conditions are left out, since two runs may differ in whether they were moved, and are comparable all the same.
void Takeover::describe(Measurement& measurement) const {
  if (supervisor_.rows().empty()) return;
  const auto conditions = measurement.conditions;
  supervisor_.describe(measurement);
  measurement.conditions = conditions;
}

}  // namespace tally::pmu::translate
