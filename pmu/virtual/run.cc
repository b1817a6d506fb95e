#include <poll.h>

#include <algorithm>

#include "core/files.h"
#include "pmu/marked_programs.h"
#include "pmu/translate/architecture.h"
#include "pmu/virtual/host_files.h"
#include "pmu/virtual/perf_calls.h"
#include "pmu/virtual/processor.h"
#include "pmu/virtual/ptrace/ptrace_service.h"

namespace tally::pmu {
namespace vpmu {
namespace {

using translate::ThreadEvent;

translate::SupervisorOptions options_for(const VirtualPmuSettings& settings) {
  translate::SupervisorOptions options{.lazy_clocks = true, .use_cache = settings.use_cache};
  options.codegen.decode_rare = translate::decode_by_zydis;
  options.codegen.find_accesses = translate::accesses_by_zydis;
  options.codegen.model.geometry = parse_cache_geometry(settings.model.value_or(""));
  options.codegen.traps_cpuid = true;
  return options;
}

class VirtualMachine {
 public:
  explicit VirtualMachine(const VirtualPmuSettings& settings)
      : processor_(settings.cpu_profile, settings.scenario),
        supervisor_(options_for(settings), observer_),
        pmu_(supervisor_, {.faults = settings.scenario != nullptr ? &settings.scenario->model : nullptr,
                           .may_add_clocks = true,
                           .has_models = settings.model.has_value()}),
        calls_(add<PerfCalls>(pmu_, processor_.id())),
        cpuid_(add<CpuidEmulator>(processor_, pmu_)),
        ptrace_(PtraceService::add_to(supervisor_)) {
    supervisor_.add(add<HostFiles>(processor_.id(), settings.scenario));
    supervisor_.add(pmu_);
    ptrace_.after_each_step([this](GuestThread& thread) { pmu_.update(thread); });
  }

  Measurement run(const process::Command& command) {
    supervisor_.launch(command);
    while (std::optional<ThreadEvent> event = supervisor_.wait()) handle(*event);
    Measurement measurement;
    measurement.exit_status = supervisor_.exit_status();
    supervisor_.describe(measurement);
    std::ranges::copy(pmu_.notes(), std::back_inserter(measurement.notes));
    return measurement;
  }

 private:
  template <typename Interceptor, typename... Arguments>
  Interceptor& add(Arguments&&... arguments) {
    auto interceptor = std::make_unique<Interceptor>(std::forward<Arguments>(arguments)...);
    Interceptor& added = *interceptor;
    supervisor_.add(std::move(interceptor));
    return added;
  }

  void handle(ThreadEvent& event) {
    if (event.kind == ThreadEvent::varying) {
      return ptrace_.finish_instruction(*event.thread, cpuid_.emulate(*event.thread, event.instruction.size()));
    }
    // A tracer may turn its counter off at this stop, or skip the call.
    if (event.kind == ThreadEvent::syscall_entry) pmu_.undergo(*event.thread, sim::Occasion::system_call);
    if (event.kind == ThreadEvent::signal) {
      if (emulate_rdpmc(pmu_, *event.thread, event.info)) return ptrace_.finish_instruction(*event.thread, {});
      note_signal(*event.thread, event.info);
    }
    ptrace_.carry_on(event);
  }

  void note_signal(GuestThread& thread, siginfo_t& info) {
    const bool is_step = info.si_signo == SIGTRAP && info.si_code == TRAP_TRACE;
    pmu_.undergo(thread, is_step ? sim::Occasion::single_step : sim::Occasion::signal);
    if (!calls_.is_last_overflow(thread, info)) return;
    info.si_code = POLL_HUP;
    info.si_band = POLLHUP | POLLERR;
    thread.task().set_signal_info(info);
  }

  Observer observer_;
  Processor processor_;
  translate::Supervisor supervisor_;
  Pmu pmu_;
  PerfCalls& calls_;
  CpuidEmulator& cpuid_;
  PtraceService& ptrace_;
};

}  // namespace
}  // namespace vpmu

std::string client_that_goes_by_cpu(const process::Command& command) {
  for (const std::string& path : files_run_by(command)) {
    if (base_name(path) == "rr") return "rr";
    if (base_name(path).starts_with("libpapi.so")) return "PAPI";
  }
  return "";
}

Measurement run_on_virtual_pmu(const process::Command& command, const VirtualPmuSettings& settings) {
  return vpmu::VirtualMachine(settings).run(command);
}

}  // namespace tally::pmu
