// All that an examination finds, as the output formats need it.
#pragma once

#include <array>

#include "core/host/facts.h"
#include "events/rr_release.h"
#include "virt-checks/finding.h"

namespace tally::checks {

// One for each of verdict_levels.
struct Verdicts {
  std::array<Verdict, std::size(verdict_levels)> values{};

  Verdict& operator[](Level level) { return values.at(static_cast<size_t>(level)); }
  Verdict operator[](Level level) const { return values.at(static_cast<size_t>(level)); }
  bool operator==(const Verdicts&) const = default;
};

struct CpuVerdicts {
  int cpu = 0;
  std::string core;
  Verdicts verdicts;
};

// Repeated runs of one probe under one event.
struct AccuracyRow {
  int cpu = 0;
  std::string event;
  std::string probe;
  uint64_t runs = 0;
  uint64_t expected = 0;
  uint64_t least = 0;
  uint64_t median = 0;
  uint64_t greatest = 0;
  int64_t total_error = 0;  // these three are sums over the runs
  std::optional<uint64_t> interrupts;
  uint64_t page_faults = 0;

  int64_t error() const { return static_cast<int64_t>(median - expected); }
  std::optional<double> error_per_interrupt() const;
  std::optional<double> error_per_fault() const;
};

struct SkidHistogram {
  struct Bucket {
    uint64_t least = 0;
    uint64_t greatest = 0;
    uint64_t interrupts = 0;
  };

  int cpu = 0;
  std::string event;
  uint64_t margin = 0;
  uint64_t lost = 0;
  std::vector<Bucket> buckets;  // 0, 1, 2-3, 4-7 and so on, from the first that is used to the last
};

struct Accuracy {
  std::vector<AccuracyRow> rows;
  std::vector<SkidHistogram> skids;
};

struct Result {
  std::string simulated;    // the scenario's name; empty for a real machine
  std::string cpu_model;    // the id of a CPU that was asked about; with no scenario, nothing was measured
  bool is_virtual = false;  // the PMU is that of `tally run`
  host::Facts facts;
  std::string rr_version;  // empty if there is no rr
  events::RrRelease rr;    // that the verdict is about
  std::vector<int> rr_cpus;
  std::string event;  // that the verdicts are about
  Level required = Level::rr;
  Verdicts verdicts;  // of the worst CPU; for rr, the worst of rr_cpus
  std::vector<CpuVerdicts> cpus;
  // In the order of the checks. A check has several only if it finds different faults on different CPUs.
  std::vector<Finding> findings;
  std::optional<Accuracy> accuracy;

  // "present", "absent" or "unknown".
  std::string pmu() const;
  // The CPUs that pass the required level, as taskset takes them. Empty if all do, or none.
  std::string taskset() const;
  bool is_about_model() const { return simulated.empty() && !cpu_model.empty(); }
  // A failure is reported as a warning if it concerns only Tally's engines, or only what rr does not use, and the
  // question was another.
  Status reported_status(const Finding& finding) const;
  // The first finding that keeps a level from passing.
  const Finding* obstacle(Level level) const;
};

}  // namespace tally::checks
