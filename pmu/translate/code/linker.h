// Connects the branches of a new batch to their targets, and older branches to the batch. For each edge it decides
// whether that can be free or must pass a counter. Free edges must form no cycle, or the counts would not follow.
#pragma once

#include "pmu/translate/code/node_writer.h"

namespace tally::pmu::translate {

class Linker {
 public:
  explicit Linker(NodeWriter& writer)
      : writer_(writer), unit_(writer.unit()), graph_(unit_.graph()), out_(unit_.arena().code()) {}

  // Finishes the batch that `request` has led to. Running threads can enter it from then on.
  void link(const Request& request);

 private:
  void add_missing_way_in(const Request& request);
  void resolve(const Link& link, bool may_wait);
  NodeId counted_way_in(uint32_t source, BranchKind branch);
  NodeId free_way_in(NodeId block, BranchKind branch);
  void wait_at_stub(const Link& link);
  void release(NodeId stub);
  void publish();
  void point(uint32_t field, NodeId node) { out_.patch(field, graph_[node].cache); }

  NodeWriter& writer_;
  Unit& unit_;
  Graph& graph_;
  Assembler& out_;
  std::vector<Link> backward_;                             // those that could close a cycle, and so come last
  std::vector<std::pair<uint32_t, NodeId>> old_branches_;  // fields of earlier batches, and where they are to lead
};

}  // namespace tally::pmu::translate
