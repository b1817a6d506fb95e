// The figures of a trace, summed over time and threads, and kept by address.
#pragma once

#include <unordered_map>

#include "core/trace/catalog.h"
#include "report/annotate/documents.h"
#include "report/model/figures.h"

namespace tally::annotate {

// A row of costs for each id.
class CostTable {
 public:
  explicit CostTable(size_t events) : events_(events) {}

  void resize(size_t rows) { values_.resize(rows * events_); }
  std::span<uint64_t> operator[](size_t row) { return std::span(values_).subspan(row * events_, events_); }
  std::span<const uint64_t> operator[](size_t row) const { return std::span(values_).subspan(row * events_, events_); }

 private:
  size_t events_;
  std::vector<uint64_t> values_;
};

void add_costs(std::span<uint64_t> sum, std::span<const uint64_t> costs);

struct ExecutionCounts {
  uint64_t executions = 0;
  std::optional<uint64_t> taken;
};

class TraceCosts {
 public:
  static TraceCosts read(const std::string& path);

  const trace::Catalog& catalog() const { return catalog_; }
  bool is_exact() const { return catalog_.header.content != trace::Content::samples; }
  bool has_stacks() const { return catalog_.header.content != trace::Content::exact_flat; }
  bool is_sampled(size_t event) const { return !is_exact() && catalog_.header.events[event].period != 1; }
  Costs zero() const { return Costs(catalog_.header.events.size()); }
  // Of the whole trace.
  Costs total() const;

  std::span<const uint64_t> self(trace::FrameId frame) const { return frame_costs_[trace::row(frame)]; }
  // Of the share that some frames have of each event, in percentage points; 0 where it is not sampled.
  std::vector<double> sampling_errors(std::span<const trace::FrameId> frames) const;
  ExecutionCounts executions(trace::FrameId frame) const;
  // By site and callee.
  using Calls = std::map<std::pair<trace::FrameId, trace::FrameId>, uint64_t>;
  const Calls& calls() const { return calls_; }

  // The cost of some stacks and all that grow from them. One that grows from another, by recursion, counts once.
  Costs cost_from(std::vector<trace::StackId> stacks) const;

 private:
  class Collector;

  explicit TraceCosts(size_t events) : frame_costs_(events), stack_costs_(events), frame_samples_(events) {}
  void sum_stacks();

  trace::Catalog catalog_;
  CostTable frame_costs_;
  CostTable stack_costs_;  // with all that grows from each
  report::FigureTable frame_samples_;
  std::unordered_map<trace::FrameId, ExecutionCounts> executions_;
  Calls calls_;
  // In a depth-first walk, the stacks that grow from one come right after it.
  std::vector<uint32_t> walk_position_;
  std::vector<uint32_t> subtree_size_;
};

}  // namespace tally::annotate
