#include "pmu/counters/perf_machine.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "core/error.h"
#include "core/files.h"
#include "core/text.h"
#include "pmu/counters/perf_counter.h"

namespace tally::pmu::counters {
namespace {

Arguments::CpuSet only_cpu(int cpu) {
  Arguments::CpuSet set{};
  set.at(cpu / 64) = uint64_t{1} << (cpu % 64);
  return set;
}

int move_to_cpu(int cpu) {
  const Arguments::CpuSet set = only_cpu(cpu);
  return static_cast<int>(::syscall(SYS_sched_setaffinity, 0, sizeof set, set.data()));
}

rusage usage_of_this_thread() {
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  return usage;
}

// A thread that repeats some work on one CPU for as long as this lives.
class Neighbour {
 public:
  template <typename Work>
  Neighbour(int cpu, Work work)
      : thread_([this, cpu, work](const std::stop_token& stop) {
          move_to_cpu(cpu);
          started_ = true;
          started_.notify_one();
          while (!stop.stop_requested()) work();
        }) {
    started_.wait(false);
  }

 private:
  std::atomic<bool> started_ = false;
  std::jthread thread_;
};

class PerfMachine final : public Machine {
 public:
  const host::Source& source() const override { return host::this_machine(); }

  void pin(int cpu) override {
    check_os(move_to_cpu(cpu), "move to CPU {}", cpu);
    cpu_ = cpu;
  }

  Opened open(const Request& request) override { return PerfCounter::open(request, perf::Scope::self()); }

  void run(const Program& program, const Surroundings& surroundings) override {
    Invocation invocation(program, {SYS_prctl, PR_TASK_PERF_EVENTS_ENABLE}, {SYS_prctl, PR_TASK_PERF_EVENTS_DISABLE});
    Arguments& arguments = invocation.arguments();
    const int other_cpu = surroundings.other_cpu.value_or(cpu_);
    arguments.cpus = {only_cpu(other_cpu), only_cpu(cpu_)};
    std::optional<Neighbour> rival;
    std::optional<Neighbour> contender;
    if (surroundings.rival) rival.emplace(cpu_, [] { ::usleep(50); });
    if (surroundings.contender && other_cpu != cpu_) {
      contender.emplace(other_cpu, [&] { ++std::atomic_ref(arguments.shared); });
    }
    const long switches = surroundings.rival ? usage_of_this_thread().ru_nivcsw : 0;
    invocation();
    if (surroundings.rival) preemptions_ += usage_of_this_thread().ru_nivcsw - switches;
    if (other_cpu != cpu_) pin(cpu_);
  }

  std::unique_ptr<Tracee> spawn(const Program& program) override { return spawn_perf_tracee(program); }

  Disturbances disturbances(bool with_interrupts) override {
    Disturbances totals;
    if (with_interrupts) totals.interrupts = count_interrupts(try_read_file("/proc/interrupts").value_or(""), cpu_);
    const rusage usage = usage_of_this_thread();
    totals.page_faults = usage.ru_minflt + usage.ru_majflt;
    totals.preemptions = preemptions_;
    timespec time{};
    ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    totals.cpu_time = static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
    return totals;
  }

  int attempt(Ability ability) override { return attempt_in_child(ability); }
  std::optional<FpuTraits> fpu_traits() override { return read_fpu_traits(); }

  // The kernel sets up the PMU for its first event, and waits for every CPU before it does so.
  void keep_awake(const events::Encoding& event) override {
    if (!spare_) spare_ = perf::Descriptor::open(perf::make_attr(event), perf::Scope::self());
  }

 private:
  int cpu_ = std::max(::sched_getcpu(), 0);
  uint64_t preemptions_ = 0;
  perf::Descriptor spare_;
};

}  // namespace

std::unique_ptr<Machine> make_perf_machine() { return std::make_unique<PerfMachine>(); }

std::optional<uint64_t> count_interrupts(std::string_view table, int cpu) {
  const std::vector<std::string_view> lines = split(table, '\n');
  const std::vector<std::string_view> heading = split_words(lines.front());
  const size_t column = std::ranges::find(heading, fmt::format("CPU{}", cpu)) - heading.begin();
  if (column == heading.size()) return std::nullopt;
  uint64_t total = 0;
  for (const std::string_view line : std::span(lines).subspan(1)) {
    const std::vector<std::string_view> words = split_words(line);
    // Rows of errors have no description. TLB, PMI and MCP are counted in other rows too, or are not interrupts.
    if (words.size() <= heading.size() + 1 || words[0] == "TLB:" || words[0] == "PMI:" || words[0] == "MCP:") continue;
    total += parse_unsigned(words[column + 1], 10).value_or(0);
  }
  return total;
}

}  // namespace tally::pmu::counters
