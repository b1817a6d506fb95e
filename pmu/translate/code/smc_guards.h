// Changeable code is made of superblocks: blocks that follow each other, of which only the first is branched to. Each
// starts with a guard against self-modifying code (SMC). Branches are linked to the guard, so a stale block is taken
// out of use by turning the guard's first instruction into a jump.
#pragma once

#include <unordered_map>

#include "pmu/translate/code/graph.h"

namespace tally::pmu::translate {

class SmcGuards {
 public:
  SmcGuards(Graph& graph, Assembler& code) : graph_(graph), code_(code) {}

  void set_source(NodeId guard, Bytes source) { guards_[guard].source_hash = hash_of(source); }
  // Where a guard goes if its bytes differ, and where it goes if it has saved nothing yet.
  void set_traps(NodeId guard, uint32_t on_change, uint32_t trap) {
    Guard& known = guards_[guard];
    known.on_change = on_change;
    known.trap = trap;
  }
  uint32_t on_change(NodeId guard) const { return guards_.at(guard).on_change; }
  // For a thread that may run the code but not read it, and so cannot compare it itself.
  bool was_made_from(NodeId guard, Bytes source) const { return guards_.at(guard).source_hash == hash_of(source); }

  // Makes whatever reaches the guard stop for the supervisor.
  void close(NodeId guard) {
    graph_[guard].kill_guard();
    ++histories_.try_emplace(graph_[guard].source, History{guard}).first->second.closed;
    point(guard, guards_.at(guard).trap);
  }
  // Sends it on to the block that replaces this one instead. Most links lead to the oldest version of a block, so that
  // one is pointed at the newest too, which keeps their path short.
  void redirect(NodeId closed, NodeId replacement) {
    point(closed, graph_[replacement].cache);
    point(histories_.at(graph_[closed].source).oldest, graph_[replacement].cache);
  }
  bool is_often_closed(uint32_t source) const {
    constexpr unsigned often = 8;
    const auto found = histories_.find(source);
    return found != histories_.end() && found->second.closed >= often;
  }

 private:
  struct History {
    NodeId oldest = no_node;
    unsigned closed = 0;
  };
  struct Guard {
    uint32_t on_change = 0;
    uint32_t trap = 0;
    size_t source_hash = 0;
  };

  static size_t hash_of(Bytes source) { return std::hash<std::string_view>()(as_text(source)); }
  void point(NodeId guard, uint32_t target) {
    code_.overwrite_with_jump(graph_[guard].cache + graph_[guard].redirected_at(), target);
  }

  Graph& graph_;
  Assembler& code_;
  std::unordered_map<NodeId, Guard> guards_;
  std::unordered_map<uint32_t, History> histories_;  // by source
};

}  // namespace tally::pmu::translate
