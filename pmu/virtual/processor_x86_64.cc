#include <asm/prctl.h>
#include <cpuid.h>
#include <sched.h>
#include <sys/syscall.h>

#include <algorithm>

#include "core/process/cpu_visit.h"
#include "pmu/virtual/processor.h"

namespace tally::pmu::vpmu {
namespace {

enum CpuidRegister : uint8_t { in_eax, in_ebx, in_ecx, in_edx };

constexpr uint32_t extended_leaves = 0x8000'0000;
constexpr uint32_t hypervisor_leaves = 0x4000'0000;
constexpr uint32_t pmu_leaf = 0xa;
constexpr uint32_t state_leaf = 0xd;
constexpr uint32_t usual_counters = 8;

CpuidWords words_of(const host::CpuidLeaf& leaf) { return {leaf.eax, leaf.ebx, leaf.ecx, leaf.edx}; }
CpuidWords real_cpuid(uint32_t leaf, uint32_t subleaf) { return words_of(host::this_machine().cpuid(leaf, subleaf)); }

// Programs leave whatever they like in ecx for the other leaves.
bool has_subleaves(uint32_t leaf) {
  return leaf == 4 || leaf == 7 || (leaf > pmu_leaf && leaf < hypervisor_leaves) || leaf >= extended_leaves + 0x1d;
}

std::optional<int> only_cpu_of(GuestThread& thread) {
  if (thread.supervisor().shares_cpu(thread)) return std::nullopt;
  const Tid tid = thread.task().tid();
  cpu_set_t allowed;
  if (::sched_getaffinity(raw(tid), sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) != 1) return std::nullopt;
  int cpu = 0;
  while (!CPU_ISSET(cpu, &allowed)) ++cpu;
  return cpu;
}

}  // namespace

Processor::Processor(CpuidFunction profile, const sim::Scenario* scenario)
    : profile_(std::move(profile)), counters_(usual_counters) {
  if (scenario != nullptr) {
    simulated_.emplace(scenario->host);
    const bool has_pmu = simulated_->read("/sys/bus/event_source/devices/cpu/type").has_value();
    counters_ = has_pmu ? static_cast<uint32_t>(scenario->model.counters) : 0;
  }
  const CpuidWords vendor = cpuid(0, 0);
  const uint32_t signature = cpuid(1, 0)[in_eax];
  const uint32_t family = signature >> 8 & 0xf;
  id_ = {.vendor = vendor[in_ebx] == signature_INTEL_ebx ? "intel" : "amd",
         .family = family + (family == 0xf ? signature >> 20 & 0xff : 0),
         .model = (signature >> 4 & 0xf) | (signature >> 12 & 0xf0)};
}

bool Processor::names_core(uint32_t leaf) const {
  return !profile_ && (leaf == 1 || leaf == 0xb || leaf == 0x1f || leaf == extended_leaves + 0x1e);
}

// The kernel saves the state of the real CPU, and a debugger must know its true layout.
CpuidWords Processor::instruction_set(uint32_t leaf, uint32_t subleaf) const {
  if (!profile_) return real_cpuid(leaf, subleaf);
  CpuidWords words = profile_(leaf, subleaf);
  if (leaf == state_leaf && subleaf != 1) words = real_cpuid(leaf, subleaf);
  return words;
}

void Processor::simulate(uint32_t leaf, uint32_t subleaf, CpuidWords& words) const {
  constexpr uint32_t has_hypervisor = 1U << 31;
  const CpuidWords theirs = words_of(simulated_->cpuid(leaf, subleaf));
  if (leaf == 0) std::copy(theirs.begin() + 1, theirs.end(), words.begin() + 1);
  if (leaf == 1) {
    words[in_eax] = theirs[in_eax];
    words[in_ecx] = (words[in_ecx] & ~has_hypervisor) | (theirs[in_ecx] & has_hypervisor);
  }
  const bool is_brand = leaf >= extended_leaves + 2 && leaf <= extended_leaves + 4;
  if (is_brand || (leaf >= hypervisor_leaves && leaf < extended_leaves)) words = theirs;
}

void Processor::add_pmu(uint32_t leaf, uint32_t subleaf, CpuidWords& words) const {
  // Transactions always abort in translated code, and all cores have the one PMU.
  constexpr uint32_t transactions = 1U << 4 | 1U << 11, hybrid = 1U << 15, amd_core_counters = 1U << 23;
  if (leaf == 7 && subleaf == 0) {
    words[in_ebx] &= ~transactions;
    words[in_edx] &= ~hybrid;
  }
  if (leaf == extended_leaves + 1 && id_.vendor == "amd" && counters_ != 0) words[in_ecx] |= amd_core_counters;
  if (leaf != pmu_leaf || id_.vendor != "intel") return;
  // Version 2, with counters of 48 bits. Of the seven architectural events, it lacks all but instructions and branches.
  constexpr uint32_t version = 2, width = 48, events = 7, missing_events = 0b101'1101;
  words =
      counters_ == 0 ? CpuidWords{} : CpuidWords{version | counters_ << 8 | width << 16 | events << 24, missing_events};
}

CpuidWords Processor::cpuid(uint32_t leaf, uint32_t subleaf, std::optional<int> cpu) {
  if (!has_subleaves(leaf)) subleaf = 0;
  const auto [place, is_new] = known_.try_emplace({leaf, subleaf, cpu.value_or(-1)});
  CpuidWords& words = place->second;
  if (!is_new) return words;
  std::optional<process::CpuVisit> visit;
  if (cpu) visit.emplace(*cpu);
  words = instruction_set(leaf, subleaf);
  if (simulated_) simulate(leaf, subleaf, words);
  add_pmu(leaf, subleaf, words);
  return words;
}

// The bit leaves out ARCH_SET_FS, which every program asks for as it starts.
std::vector<process::SeccompRule> CpuidEmulator::syscalls() const {
  return {{SYS_arch_prctl, 0, ARCH_GET_CPUID & ARCH_SET_CPUID & ~ARCH_SET_FS}};
}

Verdict CpuidEmulator::entered(InterceptedThread& thread, Syscall& call) {
  const auto option = static_cast<int>(call.arguments[0]);
  if (option == ARCH_GET_CPUID) return Verdict::answer_with(faulting_.contains(&thread) ? 0 : 1);
  if (option != ARCH_SET_CPUID) return {};
  const auto& refusals = pmu_.model().refusals;
  if (const auto refusal = refusals.find(counters::Ability::trap_cpuid); refusal != refusals.end()) {
    return Verdict::answer_with(refusal->second == counters::no_effect ? 0 : -refusal->second);
  }
  if (call.arguments[1] == 0) {
    faulting_.insert(&thread);
  } else {
    faulting_.erase(&thread);
  }
  return Verdict::answer_with(0);
}

void CpuidEmulator::thread_started(InterceptedThread& thread, InterceptedThread* parent) {
  if (faulting_.contains(parent)) faulting_.insert(&thread);
}

std::optional<siginfo_t> CpuidEmulator::emulate(GuestThread& thread, size_t length) {
  user_regs_struct& raw = thread.task().change_registers().raw;
  if (faulting_.contains(&thread)) {
    raw.rip -= length;
    thread.supervisor().add_counts(thread, counts_of(Flow::plain), -1);
    return siginfo_t{.si_signo = SIGSEGV, .si_code = SI_KERNEL};
  }
  const auto leaf = static_cast<uint32_t>(raw.rax);
  const CpuidWords words = processor_.cpuid(leaf, static_cast<uint32_t>(raw.rcx),
                                            processor_.names_core(leaf) ? only_cpu_of(thread) : std::nullopt);
  raw.rax = words[in_eax];
  raw.rbx = words[in_ebx];
  raw.rcx = words[in_ecx];
  raw.rdx = words[in_edx];
  pmu_.undergo(thread, sim::Occasion::cpuid_instruction);
  return std::nullopt;
}

// The kernel allows rdpmc only to a process that has mapped one of its own hardware events, so here it always faults.
bool emulate_rdpmc(Pmu& pmu, GuestThread& thread, const siginfo_t& info) {
  constexpr std::array<uint8_t, 2> rdpmc = {0x0f, 0x33};
  if (info.si_signo != SIGSEGV || info.si_code != SI_KERNEL) return false;
  process::Task& task = thread.task();
  const Address pc = task.registers().pc();
  if (task.memory().read_value<std::array<uint8_t, 2>>(pc) != rdpmc) return false;
  const std::optional<uint64_t> value = pmu.read_register(thread, static_cast<uint32_t>(task.registers().raw.rcx));
  if (!value) return false;
  thread.supervisor().add_counts(thread, counts_of(Flow::plain));
  user_regs_struct& raw = task.change_registers().raw;
  raw.rax = static_cast<uint32_t>(*value);
  raw.rdx = *value >> 32;
  raw.rip += rdpmc.size();
  return true;
}

}  // namespace tally::pmu::vpmu
