#include "virt-checks/probes/probes.h"

#include <sys/auxv.h>

extern "C" {
extern const uint8_t tally_probes_begin[], tally_probes_end[];
extern const uint64_t tally_probe_taken[], tally_probe_not_taken[], tally_probe_mixed[], tally_probe_system_calls[],
    tally_probe_page_faults[], tally_probe_signals[], tally_probe_sleeps[], tally_probe_migrations[],
    tally_probe_locked[], tally_probe_rep[], tally_probe_cpuid[], tally_probe_vector[], tally_probe_x87[];
}

namespace tally::checks {

using events::Portable;

namespace probes {
constexpr Probe taken{"taken", "taken backward branches", tally_probe_taken};
constexpr Probe not_taken{"not-taken", "branches that are not taken", tally_probe_not_taken};
constexpr Probe mixed{"mixed", "branches of every kind and direction", tally_probe_mixed};
constexpr Probe system_calls{"system-calls", "system calls", tally_probe_system_calls};
constexpr Probe page_faults{"page-faults", "page faults", tally_probe_page_faults, true};
constexpr Probe signals{"signals", "signal handlers", tally_probe_signals};
constexpr Probe sleeps{"sleeps", "short sleeps", tally_probe_sleeps};
constexpr Probe migrations{"migrations", "moves between CPUs", tally_probe_migrations};
constexpr Probe locked{"locked", "locked additions", tally_probe_locked};
constexpr Probe rep{"rep", "rep string instructions", tally_probe_rep};
constexpr Probe cpuid{"cpuid", "branches between CPUID instructions", tally_probe_cpuid};
constexpr Probe vector{"vector", "SSE instructions", tally_probe_vector};
constexpr Probe x87{"x87", "x87 stack overflows", tally_probe_x87};
}  // namespace probes

bool Probe::available() const {
#if defined(__aarch64__)
  if (this == &probes::locked && (::getauxval(AT_HWCAP) & HWCAP_ATOMICS) == 0) return false;
#endif
  return per_round(Portable::instructions) != 0;
}

pmu::counters::Program Probe::program(uint64_t rounds) const {
  constexpr size_t declaration_size = 6 * sizeof(uint64_t);
  const auto offset_of = [](const void* symbol) {
    return reinterpret_cast<uintptr_t>(symbol) - reinterpret_cast<uintptr_t>(tally_probes_begin);
  };
  return {{tally_probes_begin, offset_of(tally_probes_end)},
          offset_of(declaration) + declaration_size,
          rounds,
          needs_pages};
}

uint64_t Probe::per_round(Portable event) const {
  return declaration[static_cast<size_t>(event == Portable::ticks ? Portable::cond_branches : event)];
}

uint64_t Probe::expected(Portable event, uint64_t rounds) const {
  constexpr uint64_t stop_call = 4;
  const uint64_t total = per_round(event) * rounds;
  if (event == Portable::instructions) return total + stop_call;
  return event == Portable::taken_branches ? total - 1 : total;  // the last round falls through
}

std::span<const Probe* const> all_probes() {
  using namespace probes;
  static constexpr std::array all{&taken,      &not_taken, &mixed, &system_calls, &page_faults, &signals, &sleeps,
                                  &migrations, &locked,    &rep,   &cpuid,        &vector,      &x87};
  return all;
}

}  // namespace tally::checks
