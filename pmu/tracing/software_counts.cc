#include "pmu/tracing/software_counts.h"

namespace tally::pmu {
namespace {

Quality software_quality(const Job& job, size_t index) {
  const bool sampled = job.records() && index < job.periods.size() && job.periods[index] > 1;
  if (events::is_modelled(*job.events[index].portable)) return Quality::modelled;
  return sampled ? Quality::sampled : Quality::exact;
}

}  // namespace

SoftwareCounts counts_of(Flow flow, bool taken, MemoryUse memory) {
  using enum events::Portable;
  SoftwareCounts counts;
  counts[instructions] = 1;
  counts[loads] = memory.loads ? 1 : 0;
  counts[stores] = memory.stores ? 1 : 0;
  counts[model_cycles] = 1 + counts[loads] + counts[stores];
  if (flow == Flow::plain) return counts;
  counts[branches] = 1;
  counts[cond_branches] = flow == Flow::conditional_jump ? 1 : 0;
  counts[taken_branches] = flow != Flow::conditional_jump || taken ? 1 : 0;
  counts[calls] = flow == Flow::call ? 1 : 0;
  counts[returns] = flow == Flow::function_return ? 1 : 0;
  return counts;
}

SoftwareCounts counts_of(ModelMiss miss) {
  using enum events::Portable;
  constexpr uint64_t first_level_hit = 1, last_level_hit = 5, last_level_miss = 35;
  constexpr std::array counted = {model_l1i_misses, model_l1d_misses, model_ll_misses, model_branch_misses};
  SoftwareCounts counts;
  counts[counted[static_cast<size_t>(miss)]] = 1;
  if (miss == ModelMiss::l1i || miss == ModelMiss::l1d) counts[model_cycles] = last_level_hit - first_level_hit;
  if (miss == ModelMiss::ll) counts[model_cycles] = last_level_miss - last_level_hit;
  return counts;
}

Offer offer_in_software(const Job& job, size_t index) {
  if (!job.events[index].portable) return Offer::none();
  if (job.target.pid || job.target.whole_system) {
    return Offer::none("software engines count only a program that they launch", "run the command under tally");
  }
  if (job.records() && index < job.periods.size() && job.periods[index] == 0) {
    return Offer::none("software engines cannot read one event at the samples of another",
                       "give it a period of its own");
  }
  return {software_quality(job, index)};
}

void report_software_counts(const Job& job, std::span<const size_t> indices, std::span<const SoftwareThread> threads,
                            Measurement& measurement) {
  for (const size_t index : indices) measurement.counts[index].quality = software_quality(job, index);
  for (const SoftwareThread& thread : threads) {
    ThreadCounts& row = measurement.thread(thread.pid, thread.tid);
    row.name = thread.name;
    for (const size_t index : indices) {
      const uint64_t value = thread.counts[*job.events[index].portable];
      row.values[index] += value;
      measurement.counts[index].value += value;
    }
  }
}

}  // namespace tally::pmu
