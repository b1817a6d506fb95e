// Records as the kernel writes them, laid out by hand from perf_event_open(2), and jobs on described machines.
#pragma once

#include <numeric>

#include "pmu/perf/sample_plan.h"
#include "tests/events/hosts.h"

namespace tally::pmu::perf {

class RecordBytes {
 public:
  RecordBytes(uint32_t type, uint16_t misc) : type_(type), misc_(misc) {}

  RecordBytes& words(std::initializer_list<uint64_t> values) {
    body_.insert(body_.end(), values);
    return *this;
  }
  RecordBytes& pair(uint32_t first, uint32_t second) { return words({first | uint64_t{second} << 32}); }
  RecordBytes& text(std::string_view value) {
    const size_t start = body_.size();
    body_.resize(start + value.size() / 8 + 1);
    std::memcpy(&body_[start], value.data(), value.size());
    return *this;
  }
  // What stamp_records() puts at the end of every record but a sample.
  RecordBytes& trailer(uint32_t tid, uint64_t time, uint64_t id) { return pair(tid, tid).words({time, 0, id}); }

  std::vector<uint8_t> bytes() const {
    const perf_event_header header{type_, misc_, static_cast<uint16_t>(8 + 8 * body_.size())};
    std::vector<uint8_t> all(header.size);
    std::memcpy(all.data(), &header, sizeof header);
    std::memcpy(&all[sizeof header], body_.data(), 8 * body_.size());
    return all;
  }

 private:
  uint32_t type_;
  uint16_t misc_;
  std::vector<uint64_t> body_;
};

struct DescribedJob {
  DescribedJob(const std::string& machine, const std::string& list, Target target = {})
      : host(machine), job{.target = std::move(target), .events = host.resolve(list)}, indices(job.events.size()) {
    std::iota(indices.begin(), indices.end(), 0);
  }

  Plan counters(bool on_each_cpu = false) const { return plan_counters(job, indices, {topology, on_each_cpu}); }
  Plan samplers(std::vector<uint64_t> periods) {
    job.periods = std::move(periods);
    return plan_sampling(job, indices, {topology, true, true}, {});
  }

  events::DescribedHost host;
  Topology topology = read_topology(host.source);
  Job job;
  std::vector<size_t> indices;
};

}  // namespace tally::pmu::perf
