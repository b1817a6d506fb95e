#include "report/annotate/trace_costs.h"

#include <algorithm>

#include "core/trace/reader.h"

namespace tally::annotate {

using trace::row;

void add_costs(std::span<uint64_t> sum, std::span<const uint64_t> costs) {
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += costs[i];
}

class TraceCosts::Collector final : public trace::Visitor {
 public:
  Collector(TraceCosts& costs, const trace::Catalog& catalog) : costs_(costs), catalog_(catalog) {}

  void make_room() {
    costs_.frame_costs_.resize(catalog_.frames.size());
    costs_.frame_samples_.resize(catalog_.frames.size());
    costs_.stack_costs_.resize(catalog_.stacks.size());
  }

  void samples(std::span<const trace::Sample> batch) override {
    make_room();
    for (const trace::Sample& sample : batch) {
      const uint32_t frame = row(catalog_[sample.stack].frame);
      const auto add = [&](uint16_t event, uint64_t weight) {
        costs_.stack_costs_[row(sample.stack)][event] += weight;
        costs_.frame_costs_[frame][event] += weight;
        costs_.frame_samples_[frame][event].add_sample(weight);
      };
      add(sample.event, sample.weight);
      for (const trace::CounterValue& counter : sample.counters) add(counter.event, counter.value);
    }
  }

  void path_costs(std::span<const trace::PathCost> batch) override {
    make_room();
    // The paths of a flat profile are cut down to the project's calling lines.
    if (catalog_.header.content == trace::Content::exact_flat) return;
    for (const trace::PathCost& path : batch) add_costs(costs_.stack_costs_[row(path.stack)], path.costs);
  }

  void instruction_costs(std::span<const trace::InstructionCost> batch) override {
    make_room();
    for (const trace::InstructionCost& instruction : batch) {
      add_costs(costs_.frame_costs_[row(instruction.frame)], instruction.costs);
      ExecutionCounts& counts = costs_.executions_[instruction.frame];
      counts.executions += instruction.executions;
      if (instruction.taken) counts.taken = counts.taken.value_or(0) + *instruction.taken;
    }
  }

  void call_edges(std::span<const trace::CallEdge> batch) override {
    for (const trace::CallEdge& edge : batch) costs_.calls_[{edge.site, edge.callee}] += edge.count;
  }

 private:
  TraceCosts& costs_;
  const trace::Catalog& catalog_;
};

TraceCosts TraceCosts::read(const std::string& path) {
  trace::Reader reader(path);
  TraceCosts costs(reader.catalog().header.events.size());
  Collector collector(costs, reader.catalog());
  reader.read(collector);
  collector.make_room();
  costs.catalog_ = std::move(reader).take_catalog();
  costs.sum_stacks();
  return costs;
}

void TraceCosts::sum_stacks() {
  constexpr size_t roots = 2;
  const std::vector<trace::Stack>& stacks = catalog_.stacks;
  subtree_size_.assign(stacks.size(), 1);
  for (size_t i = stacks.size() - 1; i >= roots; --i) {
    add_costs(stack_costs_[row(stacks[i].parent)], stack_costs_[i]);
    subtree_size_[row(stacks[i].parent)] += subtree_size_[i];
  }
  walk_position_.assign(stacks.size(), 0);
  walk_position_[1] = subtree_size_[0];
  std::vector<uint32_t> placed(stacks.size(), 1);
  for (size_t i = roots; i < stacks.size(); ++i) {
    const uint32_t parent = row(stacks[i].parent);
    walk_position_[i] = walk_position_[parent] + placed[parent];
    placed[parent] += subtree_size_[i];
  }
}

Costs TraceCosts::total() const {
  Costs sum = zero();
  for (size_t frame = 0; frame < catalog_.frames.size(); ++frame) add_costs(sum, frame_costs_[frame]);
  return sum;
}

std::vector<double> TraceCosts::sampling_errors(std::span<const trace::FrameId> frames) const {
  std::vector<double> errors(catalog_.header.events.size());
  for (size_t event = 0; event < errors.size(); ++event) {
    report::Figure part;
    report::Figure whole;
    for (const trace::FrameId frame : frames) part += frame_samples_[row(frame)][event];
    for (size_t frame = 0; frame < catalog_.frames.size(); ++frame) whole += frame_samples_[frame][event];
    if (is_sampled(event) && whole.samples != 0) errors[event] = report::sampling_error(part, whole);
  }
  return errors;
}

ExecutionCounts TraceCosts::executions(trace::FrameId frame) const {
  const auto found = executions_.find(frame);
  return found != executions_.end() ? found->second : ExecutionCounts{};
}

Costs TraceCosts::cost_from(std::vector<trace::StackId> stacks) const {
  std::ranges::sort(stacks, {}, [&](trace::StackId stack) { return walk_position_[row(stack)]; });
  Costs sum = zero();
  uint32_t covered = 0;
  for (const trace::StackId stack : stacks) {
    if (walk_position_[row(stack)] < covered) continue;
    add_costs(sum, stack_costs_[row(stack)]);
    covered = walk_position_[row(stack)] + subtree_size_[row(stack)];
  }
  return sum;
}

}  // namespace tally::annotate
