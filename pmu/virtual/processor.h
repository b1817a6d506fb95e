// The processor that the program is told of, and the instructions that ask it about itself and its counters.
#pragma once

#include <map>

#include "core/host/source.h"
#include "pmu/virtual/pmu.h"
#include "pmu/virtual_pmu.h"

namespace tally::pmu::vpmu {

// This CPU or a profile, with a PMU. A simulation gives it the identity and hypervisor of its own machine.
class Processor {
 public:
  Processor(CpuidFunction profile, const sim::Scenario* scenario);

  const host::CpuId& id() const { return id_; }
  // For a thread that may run only on `cpu`, if that is given.
  CpuidWords cpuid(uint32_t leaf, uint32_t subleaf, std::optional<int> cpu = std::nullopt);
  // Whether the leaf tells one core from another.
  bool names_core(uint32_t leaf) const;

 private:
  CpuidWords instruction_set(uint32_t leaf, uint32_t subleaf) const;
  void simulate(uint32_t leaf, uint32_t subleaf, CpuidWords& words) const;
  void add_pmu(uint32_t leaf, uint32_t subleaf, CpuidWords& words) const;

  CpuidFunction profile_;
  std::optional<host::RecordedSource> simulated_;
  uint32_t counters_ = 0;
  host::CpuId id_;
  // In a virtual machine, cpuid takes far longer than a stop.
  std::map<std::tuple<uint32_t, uint32_t, int>, CpuidWords> known_;
};

// Does the work of cpuid, with the faulting that arch_prctl can ask for.
class CpuidEmulator final : public SyscallInterceptor {
 public:
  CpuidEmulator(Processor& processor, Pmu& pmu) : processor_(processor), pmu_(pmu) {}

  std::vector<process::SeccompRule> syscalls() const override;
  Verdict entered(InterceptedThread& thread, Syscall& call) override;
  void thread_started(InterceptedThread& thread, InterceptedThread* parent) override;
  void program_loaded(InterceptedThread& thread) override { faulting_.erase(&thread); }
  void thread_ending(InterceptedThread& thread) override { faulting_.erase(&thread); }

  // At a `varying` event. Returns the fault, if the instruction is to raise one.
  std::optional<siginfo_t> emulate(GuestThread& thread, size_t length);

 private:
  Processor& processor_;
  Pmu& pmu_;
  std::set<InterceptedThread*> faulting_;
};

// At a signal: if it is the fault of an rdpmc that the PMU allows, does that instruction's work and returns true.
bool emulate_rdpmc(Pmu& pmu, GuestThread& thread, const siginfo_t& info);

}  // namespace tally::pmu::vpmu
