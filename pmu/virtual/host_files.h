// The files in which a program looks for a PMU: its folder in sysfs, and the kernel's settings for perf. A path that
// leads to one of them is changed to lead into a temporary folder.
//
// Only a stop shows a path, and a stop at each would slow a program such as find many times over. Programs look for a
// PMU as they start, or once they have opened a counter. So a thread's paths cease to be looked at after a long run of
// them that has nothing to do with the PMU, until it opens a counter or execs.
#pragma once

#include <filesystem>
#include <map>

#include "core/host/cpu.h"
#include "pmu/sim/scenarios.h"
#include "pmu/translate/supervisor/guest_thread.h"
#include "pmu/translate/supervisor/instrument.h"

namespace tally::pmu::vpmu {

class HostFiles final : public SyscallInterceptor, public translate::Instrument {
 public:
  HostFiles(host::CpuId cpu, const sim::Scenario* scenario);
  ~HostFiles() override;

  std::vector<process::SeccompRule> syscalls() const override;
  bool wants_all(InterceptedThread& thread) const override;
  Verdict entered(InterceptedThread& thread, Syscall& call) override;
  void thread_ending(InterceptedThread& thread) override { looks_left_.erase(&thread); }
  void begins(translate::GuestThread& thread, translate::GuestThread* parent) override;

 private:
  std::map<std::string, std::string> contents() const;
  const std::filesystem::path& root();
  // Of the path at that address, if it is one of ours.
  std::optional<std::string> normal_form(InterceptedThread& thread, Address path) const;
  void set_looks(InterceptedThread& thread, unsigned looks) const;

  host::CpuId cpu_;
  std::string simulation_;
  std::optional<host::RecordedSource> simulated_;
  std::vector<std::string> replaced_;  // files, and folders with all that is in them
  std::filesystem::path root_;         // it is made when it is first needed
  mutable std::map<InterceptedThread*, unsigned> looks_left_;
};

}  // namespace tally::pmu::vpmu
