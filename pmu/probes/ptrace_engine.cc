#include <algorithm>

#include "pmu/engines.h"
#include "pmu/perf/open_failure.h"
#include "pmu/probes/event_meter.h"

namespace tally::pmu {
namespace {

using events::ProgramEvent;

bool takes_watchpoint(const events::Event& event) {
  return event.program && (event.program->kind == ProgramEvent::write || event.program->kind == ProgramEvent::access);
}

// Nothing if the kernel accepts such an event, which is never enabled.
std::optional<Offer> refusal_of_kernel(const perf_event_attr& attr) {
  const perf::Descriptor trial = perf::Descriptor::open(attr, perf::Scope::self());
  if (trial) return std::nullopt;
  const perf::OpenFailure failure = perf::explain_open_failure(trial.error_number(), attr, perf::Scope::self());
  return Offer::none(failure.cause, failure.remedy);
}

std::optional<Offer> refusal_of_debug_registers() {
  return refusal_of_kernel(perf::make_breakpoint_attr(Address{0x10000}, 1, perf::Watch::write));
}

// The translator needs no debug registers. Whether it is to run the program is known only later.
std::optional<Offer> refusal_of_watch(const Job& job, size_t index) {
  if (host_has_inline_events && !job.target.pid && (job.engine == "auto" || job.engine == "translate")) {
    return std::nullopt;
  }
  const auto earlier = std::ranges::count_if(std::span(job.events).first(index), takes_watchpoint);
  if (static_cast<size_t>(earlier) >= probes::debug_registers) {
    return Offer::none(fmt::format("the CPU has {} hardware watchpoints, and all are taken", probes::debug_registers),
                       "watch the other variables in another run");
  }
  return refusal_of_debug_registers();
}

class PtraceEngine final : public Engine {
 public:
  std::string_view name() const override { return "ptrace"; }
  bool probes_program() const override { return true; }

  Offer offer(const Job& job, size_t index) const override {
    const events::Event& event = job.events[index];
    if (!event.program) return Offer::none();
    const uint64_t period = probes::period_of(job, index);
    if (event.program->kind == ProgramEvent::page_fault) {
      // The perf engine does all else with page faults, and without stopping the program.
      const auto is_fault = [](const events::Event& other) {
        return other.program && other.program->kind == ProgramEvent::page_fault;
      };
      const bool is_first = std::ranges::none_of(std::span(job.events).first(index), is_fault);
      if (!job.records() || period != 1 || job.target.whole_system || !is_first) return Offer::none();
      const perf_event_attr attr = perf::make_attr({.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_PAGE_FAULTS});
      return refusal_of_kernel(attr).value_or(Offer{Quality::exact});
    }
    if (job.target.whole_system) {
      return Offer::none("it is found by tracing one program", "give a command, or a process with -p");
    }
    if (period == 0) return Offer::none("it cannot be read at the samples of another event", "record it with -e");
    if (const auto refusal = takes_watchpoint(event) ? refusal_of_watch(job, index) : std::nullopt) return *refusal;
    return {period == 1 ? Quality::exact : Quality::sampled};
  }

  std::unique_ptr<Meter> meter(const Job& job, std::vector<size_t> indices) const override {
    std::vector<probes::Subject> subjects;
    subjects.reserve(indices.size());
    for (const size_t index : indices) {
      probes::Subject& subject = subjects.emplace_back(probes::parse_subject(job.events[index], index));
      if (job.records()) subject.needs |= needs::log | needs::stack;
    }
    const bool watches = std::ranges::any_of(subjects, &probes::Subject::is_watch);
    return std::make_unique<probes::EventMeter>(job, std::move(subjects),
                                                watches ? refusal_of_debug_registers() : std::nullopt);
  }
};

}  // namespace

std::unique_ptr<Engine> make_ptrace_engine() { return std::make_unique<PtraceEngine>(); }

}  // namespace tally::pmu
