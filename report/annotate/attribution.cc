#include "report/annotate/attribution.h"

#include <algorithm>
#include <set>

#include "report/annotate/listing.h"

namespace tally::annotate {
namespace {

using trace::FrameId;
using trace::StackId;
using StackList = std::vector<StackId>;
using InstructionSet = std::set<size_t>;

constexpr uint64_t hot_share = 100;  // a hot instruction has one part in this many

struct NeighbourFigures {
  StackList stacks;
  uint64_t calls = 0;
  InstructionSet sites;  // of a callee, in an exact profile
};

using NeighbourMap = std::map<const TracedFunction*, NeighbourFigures>;

class Attribution {
 public:
  Attribution(Listing& listing, const TracedFunction& function, const TracedFunctions& functions,
              const TraceCosts& costs)
      : listing_(listing), function_(function), functions_(functions), costs_(costs), catalog_(costs.catalog()) {}

  void run(std::vector<std::string>& notes) {
    add_own_costs();
    mark_hot_instructions();
    count_calls();
    if (costs_.has_stacks()) add_stack_costs();
    add_line_costs();
    listing_.callers = neighbours(callers_);
    listing_.callees = neighbours(callees_);
    if (std::ranges::any_of(called_from_, [](const auto& entry) { return entry.first.size() > 1; })) {
      add_note(notes,
               "an exact profile does not divide a callee's cost among several calls to it: \"Called\" leaves "
               "that cost out, and \"Calls\" has its sum");
    }
  }

 private:
  // A caller's frame lies within its call instruction, and not at its start.
  size_t instruction_of(FrameId frame) const {
    const auto after = std::ranges::upper_bound(listing_.instructions, catalog_[frame].address, {},
                                                [](const ListedInstruction& listed) { return listed.code.address; });
    return after - listing_.instructions.begin() - 1;
  }

  void add_own_costs() {
    listing_.self = costs_.zero();
    listing_.self_error = costs_.sampling_errors(function_.frames);
    for (ListedInstruction& listed : listing_.instructions) {
      listed.self = costs_.zero();
      if (costs_.is_exact()) listed.executions = 0;
    }
    for (const FrameId frame : function_.frames) {
      ListedInstruction& listed = listing_.instructions[instruction_of(frame)];
      add_costs(listed.self, costs_.self(frame));
      add_costs(listing_.self, costs_.self(frame));
      if (!costs_.is_exact()) continue;
      const ExecutionCounts counts = costs_.executions(frame);
      *listed.executions += counts.executions;
      if (counts.taken) listed.taken = listed.taken.value_or(0) + *counts.taken;
    }
  }

  void mark_hot_instructions() {
    for (size_t i = 0; i < listing_.instructions.size(); ++i) {
      for (size_t event = 0; event < listing_.self.size(); ++event) {
        const uint64_t cost = listing_.instructions[i].self[event];
        if (cost == 0 || cost < listing_.self[event] / hot_share) continue;
        listing_.instructions[i].hot = true;
        // An interrupt waits for a slow instruction to retire, and so lands on the next.
        if (i > 0 && costs_.is_sampled(event)) listing_.instructions[i - 1].hot = true;
      }
    }
  }

  void count_calls() {
    for (const auto& [edge, count] : costs_.calls()) {
      const TracedFunction* caller = functions_.of(edge.first);
      const TracedFunction* callee = functions_.of(edge.second);
      if (callee == &function_ && caller != nullptr) callers_[caller].calls += count;
      if (caller != &function_ || callee == nullptr) continue;
      callees_[callee].calls += count;
      callees_[callee].sites.insert(instruction_of(edge.first));
    }
  }

  void add_stack_costs() {
    StackList own;
    for (uint32_t i = 0; i < catalog_.stacks.size(); ++i) {
      const trace::Stack& stack = catalog_.stacks[i];
      const FrameId site = catalog_[stack.parent].frame;
      const TracedFunction* caller = functions_.of(site);
      const TracedFunction* callee = functions_.of(stack.frame);
      if (callee == &function_) {
        own.push_back(StackId{i});
        if (caller != nullptr) callers_[caller].stacks.push_back(StackId{i});
      }
      if (caller == &function_ && callee != nullptr) {
        callees_[callee].stacks.push_back(StackId{i});
        // The paths of an exact profile are made of functions, so there the call edges tell the sites.
        called_from_[costs_.is_exact() ? callees_[callee].sites : InstructionSet{instruction_of(site)}].push_back(
            StackId{i});
      }
    }
    listing_.total = costs_.cost_from(std::move(own));
    for (size_t i = 0; i < listing_.instructions.size(); ++i) listing_.instructions[i].called = cost_of_calls({i});
  }

  // Of those that are known to come from among `instructions`.
  Costs cost_of_calls(const InstructionSet& instructions) const {
    StackList stacks;
    for (const size_t first : instructions) {
      for (auto at = called_from_.lower_bound({first}); at != called_from_.end() && *at->first.begin() == first; ++at) {
        if (std::ranges::includes(instructions, at->first))
          stacks.insert(stacks.end(), at->second.begin(), at->second.end());
      }
    }
    return costs_.cost_from(std::move(stacks));
  }

  // An inlined instruction counts for its own line and for that of each call that it was inlined at. Where a function
  // is inlined into itself, only the innermost counts, or the line of the recursive call would seem the hottest.
  void add_line_costs() {
    using Line = std::pair<std::string_view, uint32_t>;
    std::map<Line, InstructionSet> within;
    std::map<Line, InstructionSet> own;
    for (size_t i = 0; i < listing_.instructions.size(); ++i) {
      std::set<std::string_view> functions;
      for (const Place& place : listing_.instructions[i].frames) {
        within[{place.file, place.line}].insert(i);
        if (functions.insert(place.function).second) own[{place.file, place.line}].insert(i);
      }
    }
    for (SourceExcerpt& source : listing_.sources) {
      for (SourceLine& line : source.lines) {
        line.self = costs_.zero();
        for (const size_t i : own[{source.path, line.number}]) add_costs(line.self, listing_.instructions[i].self);
        if (costs_.has_stacks()) line.called = cost_of_calls(within[{source.path, line.number}]);
      }
    }
  }

  std::vector<Neighbour> neighbours(const NeighbourMap& figures) const {
    std::vector<Neighbour> result;
    for (const auto& [function, figure] : figures) {
      Neighbour neighbour{function->name, catalog_[function->module].path, function->address};
      if (costs_.has_stacks()) neighbour.costs = costs_.cost_from(figure.stacks);
      if (costs_.is_exact()) neighbour.calls = figure.calls;
      result.push_back(std::move(neighbour));
    }
    std::ranges::stable_sort(result, [](const Neighbour& a, const Neighbour& b) {
      return std::tie(a.costs, a.calls) > std::tie(b.costs, b.calls);
    });
    return result;
  }

  Listing& listing_;
  const TracedFunction& function_;
  const TracedFunctions& functions_;
  const TraceCosts& costs_;
  const trace::Catalog& catalog_;
  std::map<InstructionSet, StackList> called_from_;  // by the instructions that may have made the call
  NeighbourMap callers_;
  NeighbourMap callees_;
};

}  // namespace

void attribute_costs(Listing& listing, const TracedFunction& function, const TracedFunctions& functions,
                     const TraceCosts& costs, std::vector<std::string>& notes) {
  Attribution(listing, function, functions, costs).run(notes);
}

}  // namespace tally::annotate
