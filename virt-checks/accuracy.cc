#include "virt-checks/accuracy.h"

#include <algorithm>
#include <bit>

#include "virt-checks/gauge.h"

namespace tally::checks {
namespace {

constexpr size_t accuracy_runs = 11;
constexpr size_t histogram_trials = 500;

// Each run takes about a millisecond, or a few for the plain loops, so that they meet interrupts.
uint64_t accuracy_rounds(const Probe* probe) {
  if (probe == &probes::sleeps || probe == &probes::migrations) return 16;
  if (probe == &probes::cpuid) return 100;
  if (probe == &probes::system_calls || probe == &probes::page_faults || probe == &probes::signals) return 1000;
  if (probe == &probes::x87) return 5000;
  return probe == &probes::locked || probe == &probes::rep ? 100'000 : 1'000'000;
}

AccuracyRow measure_row(const Site& site, const Subject& subject, const Probe& probe) {
  Gauge gauge(site, subject);
  const uint64_t rounds = accuracy_rounds(&probe);
  AccuracyRow row{site.cpu, subject.name, std::string(probe.name), accuracy_runs, gauge.expected(probe, rounds)};
  const Setup setup{.surroundings = {.other_cpu = site.other_cpu()}};
  std::vector<uint64_t> counts;
  const auto before = site.machine.disturbances(true);
  while (counts.size() < accuracy_runs) {
    const Trial trial = gauge.run(probe, rounds, setup);
    counts.push_back(trial.observed);
    row.total_error += trial.error();
  }
  const auto after = site.machine.disturbances(true);
  if (before.interrupts && after.interrupts >= before.interrupts)
    row.interrupts = *after.interrupts - *before.interrupts;
  // The other probes touch no new page, so the faults of their runs are our own.
  if (probe.needs_pages) row.page_faults = std::min(after.page_faults - before.page_faults, rounds * accuracy_runs);
  std::ranges::sort(counts);
  row.least = counts.front();
  row.median = counts[counts.size() / 2];
  row.greatest = counts.back();
  return row;
}

}  // namespace

std::vector<SkidHistogram::Bucket> bucket_skids(std::span<const uint64_t> sorted) {
  std::vector<SkidHistogram::Bucket> buckets;
  for (const uint64_t skid : sorted) {
    while (buckets.empty() || skid > buckets.back().greatest) {
      const uint64_t least = buckets.empty() ? std::bit_floor(skid) : buckets.back().greatest + 1;
      buckets.push_back({least, least == 0 ? 0 : 2 * least - 1});
    }
    ++buckets.back().interrupts;
  }
  return buckets;
}

Accuracy measure_accuracy(const Site& site) {
  std::vector<Subject> subjects{site.asked};
  for (const auto counts : {events::Portable::instructions, events::Portable::branches}) {
    Subject generic = generic_subject(counts, site.facts.cpu, site.group());
    if (generic.name != site.asked.name) subjects.push_back(std::move(generic));
  }
  Accuracy accuracy;
  for (const Subject& subject : subjects) {
    Gauge gauge(site, subject);
    if (gauge.refusal() != 0) continue;
    const bool alive = gauge.counts_at_all();
    for (const Probe* probe : all_probes()) {
      if (probe == &probes::migrations && !site.other_cpu()) continue;
      // One row is enough to show a dead counter.
      if (probe->available() && (alive || probe == &probes::taken)) {
        accuracy.rows.push_back(measure_row(site, subject, *probe));
      }
    }
    if (!alive || gauge.refusal(100'000) != 0) continue;
    const Skids skids = gauge.time_interrupts(histogram_trials);
    accuracy.skids.push_back({site.cpu, subject.name, gauge.allowed_skid(), skids.lost, bucket_skids(skids.sorted)});
  }
  return accuracy;
}

}  // namespace tally::checks
