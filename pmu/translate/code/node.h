// A node is one piece of the code in an arena: the program's instructions, a counter, or some other code of Tally's.
//
// Counting rests on the conservation of flow. A counter is on one edge of each conditional jump, and another stands
// wherever control arrives by a return or an indirect branch, or by an edge that would close a cycle of free ones.
// Every other edge is free: a node is executed as often as control flows into it, and passes that flow on to its
// successor, less whatever its jump's counter took. So the counts of all nodes follow from the counters (see flow.h).
#pragma once

#include <bit>
#include <cassert>

#include "pmu/tracing/software_counts.h"
#include "pmu/translate/architecture.h"

namespace tally::pmu::translate {

using NodeId = uint32_t;
// Node 0 stands for the arena's shared routines, and nothing refers to it.
inline constexpr NodeId no_node = 0;

// A block is an smc_guard and its own_counter if it heads a superblock of changeable code, then any gates (a probe,
// clocks), then a body.
enum class NodeKind : uint8_t {
  // Flow passes through these.
  body,     // the block's plain instructions, and then the template of its last one if that is not plain
  landing,  // where paired calls arrive whose edges are free
  probe,    // stops for the supervisor, logs an event, or is only there to be counted
  clock,    // charges the body to a clock
  // These hold a counter.
  fall,         // after the conditional jump that ends the node before
  taken,        // out of line, on the taken edge of a conditional jump that has no fall counter
  entry,        // for arrivals by one kind of branch; in changeable code it has no counter
  own_counter,  // for a superblock, whose predecessors come and go
  // A thread in one of these has left one node's flow and not yet joined another's.
  target_check,  // where indirect branches arrive
  smc_guard,     // can be redirected, and compares the superblock's bytes if they can change unseen
  stub,          // stands in for code that is not translated yet
  far_exit,      // a direct branch out of the unit
  bridge,        // logs a direct jump to another function
  log_full,      // stops for the log of calls to be read
  // These stand for another node.
  trap_of,     // its stop, out of line
  prefix,      // a copy of a body's first instructions, and then a stop
  model_stub,  // the slow path of a check in a body or prefix
};

// Nodes are numerous, so the kinds share fields. Each accessor checks that it applies to the node's kind.
class Node {
 public:
  Node() = default;
  Node(NodeKind its_kind, uint32_t its_source) : source(its_source), kind(its_kind) {}
  Node(NodeKind its_kind, uint32_t its_source, BranchKind branch) : Node(its_kind, its_source) {
    assert(has_branch());
    detail_ = static_cast<uint8_t>(branch);
  }
  // `last` is plain if all are.
  static Node body(uint32_t source, size_t instructions, uint32_t plain_size, const Decoded& last) {
    Node node(NodeKind::body, source);
    node.op_ = last.op;
    node.instructions_ = static_cast<uint8_t>(instructions);
    node.offset_ = node.plain_size_ = static_cast<uint8_t>(plain_size);
    node.detail_ = last.op == Op::plain ? 0 : last.length;
    return node;
  }
  static Node clock_gate(uint32_t source, size_t clock) {
    Node node(NodeKind::clock, source);
    node.detail_ = static_cast<uint8_t>(clock);
    return node;
  }
  static Node taken_counter(uint32_t jump_end, NodeId jump) {
    Node node(NodeKind::taken, jump_end);
    node.chain_ = jump;
    return node;
  }
  static Node log_full(uint32_t resume_at) { return linked(NodeKind::log_full, resume_at); }
  static Node model_stub(uint32_t site) { return linked(NodeKind::model_stub, site); }
  static Node trap_of(NodeId subject) { return linked(NodeKind::trap_of, subject); }
  static Node prefix(NodeId body, uint32_t cache_size) {
    Node node = linked(NodeKind::prefix, body);
    node.offset_ = static_cast<uint16_t>(cache_size);
    return node;
  }

  uint32_t cache = 0;   // offset in the arena
  uint32_t source = 0;  // offset in the unit
  NodeKind kind = NodeKind::trap_of;

  bool passes_flow() const { return kind <= NodeKind::clock; }
  bool is_counter() const { return kind >= NodeKind::fall && kind <= NodeKind::own_counter; }
  bool counts_an_edge() const { return kind == NodeKind::fall || kind == NodeKind::taken; }
  bool has_branch() const {
    return kind == NodeKind::landing || kind == NodeKind::entry || kind == NodeKind::target_check ||
           kind == NodeKind::stub;
  }
  bool starts_block() const { return (flags_ & starts_block_flag) != 0; }
  void set_starts_block() { flags_ |= starts_block_flag; }
  // An address in the function that control comes from when it leaves this node.
  uint32_t origin() const { return counts_an_edge() ? source - 1 : source; }

  // Where its flow goes by a free edge, or no_node.
  NodeId successor() const { return checked(passes_flow() || is_counter(), link_); }
  void set_successor(NodeId node) { link_ = checked(passes_flow() || is_counter(), node); }
  // The kind of branch that arrives here.
  BranchKind branch() const { return static_cast<BranchKind>(checked(has_branch(), detail_)); }
  size_t clock() const { return checked(kind == NodeKind::clock, detail_); }

  // Of a body: its last instruction's kind, and the number of instructions with that one.
  Op op() const { return of_body(op_); }
  unsigned instructions() const { return of_body(instructions_); }
  // Whether that is a conditional jump with a taken counter. Its flow then goes on to the next instruction.
  bool counts_taken() const { return of_body((flags_ & counts_taken_flag) != 0); }
  void set_counts_taken() { flags_ |= of_body(counts_taken_flag); }
  // The source bytes of its plain instructions, and of the last one if that is not plain.
  uint32_t plain_size() const { return of_body(plain_size_); }
  uint32_t last_size() const { return of_body(detail_); }
  uint32_t last_source() const { return source + plain_size(); }
  uint32_t source_end() const { return last_source() + last_size(); }
  // With CodegenOptions::counts_memory: which of its instructions load and store, by bit. It then has no more than
  // this.
  static constexpr size_t most_marked_instructions = 16;
  unsigned loads() const { return of_body(loads_); }
  unsigned stores() const { return of_body(stores_); }
  void mark_memory_use(size_t instruction, MemoryUse use) {
    loads_ |= static_cast<uint16_t>((use.loads ? 1 : 0) << instruction);
    stores_ |= static_cast<uint16_t>((use.stores ? 1 : 0) << instruction);
  }
  // The cache bytes of its plain instructions, or of those in a prefix. It differs if some have been expanded.
  uint32_t plain_cache_size() const { return checked(kind == NodeKind::body || kind == NodeKind::prefix, offset_); }
  void set_plain_cache_size(uint32_t size) { offset_ = of_body(static_cast<uint16_t>(size)); }

  // Offsets from the node's start: just past a counter's store, where a target check is entered, and a guard's
  // first instruction.
  uint32_t counted_at() const { return checked(is_counter(), offset_); }
  uint32_t entered_at() const { return checked(kind == NodeKind::target_check, offset_); }
  uint32_t redirected_at() const { return checked(kind == NodeKind::smc_guard, offset_); }
  // Sets whichever of the three the node has, given its place in the arena.
  void set_key_place(uint32_t place) {
    const bool has_one = is_counter() || kind == NodeKind::target_check || kind == NodeKind::smc_guard;
    offset_ = checked(has_one, static_cast<uint16_t>(place - cache));
  }

  // Of a guard whose block is stale, and of a stub whose code has been translated.
  bool is_dead() const { return (flags_ & dead_flag) != 0; }
  void kill_guard() { flags_ |= checked(kind == NodeKind::smc_guard, dead_flag); }
  // A live stub heads a list of the branches that wait at it. A dead one names the node that they lead to instead.
  uint32_t first_waiter() const { return checked(kind == NodeKind::stub && !is_dead(), link_); }
  void set_first_waiter(uint32_t waiter) { link_ = checked(kind == NodeKind::stub && !is_dead(), waiter); }
  NodeId replacement() const { return checked(kind == NodeKind::stub && is_dead(), link_); }
  void replace_stub(NodeId node) {
    link_ = checked(kind == NodeKind::stub, node);
    flags_ |= dead_flag;
  }

  uint32_t resume_at() const { return checked(kind == NodeKind::log_full, link_); }
  uint32_t model_site() const { return checked(kind == NodeKind::model_stub, link_); }
  // The node that this one stands for.
  NodeId subject() const { return checked(kind == NodeKind::trap_of || kind == NodeKind::prefix, link_); }

 private:
  friend class Graph;

  static constexpr uint8_t starts_block_flag = 1, dead_flag = 2, counts_taken_flag = 4;

  static Node linked(NodeKind kind, uint32_t link) {
    Node node(kind, 0);
    node.link_ = link;
    return node;
  }
  template <typename T>
  static T checked(bool applies, T value) {
    assert(applies);
    return value;
  }
  template <typename T>
  T of_body(T value) const {
    return checked(kind == NodeKind::body, value);
  }

  uint8_t flags_ = 0;
  uint16_t offset_ = 0;
  uint32_t link_ = 0;
  NodeId chain_ = no_node;  // the next node in its bucket of Graph's index, or a taken counter's jump
  uint8_t detail_ = 0;
  Op op_ = Op::plain;
  uint8_t instructions_ = 0;
  uint8_t plain_size_ = 0;
  uint16_t loads_ = 0;
  uint16_t stores_ = 0;
};

constexpr Flow flow_of(Op op) {
  switch (op) {
    case Op::jump:
    case Op::indirect_jump: return Flow::jump;
    case Op::conditional_jump:
    case Op::counted_jump: return Flow::conditional_jump;
    case Op::call:
    case Op::indirect_call: return Flow::call;
    case Op::function_return: return Flow::function_return;
    default: return Flow::plain;
  }
}

// What a body's instructions from number `first` on add, with a conditional jump taken.
inline SoftwareCounts counts_from(const Node& body, unsigned first) {
  if (first >= body.instructions()) return {};
  SoftwareCounts counts = counts_of(flow_of(body.op()), true);
  counts[events::Portable::instructions] = counts[events::Portable::model_cycles] = body.instructions() - first;
  if ((body.loads() | body.stores()) == 0) return counts;
  counts[events::Portable::loads] = std::popcount(body.loads() >> first);
  counts[events::Portable::stores] = std::popcount(body.stores() >> first);
  counts[events::Portable::model_cycles] += counts[events::Portable::loads] + counts[events::Portable::stores];
  return counts;
}

// Likewise for one of its instructions.
inline SoftwareCounts counts_at(const Node& body, unsigned index) {
  const auto is_set = [&](unsigned bits) { return bits != 0 && (bits >> index & 1) != 0; };
  return counts_of(index + 1 == body.instructions() ? flow_of(body.op()) : Flow::plain, true,
                   {is_set(body.loads()), is_set(body.stores())});
}

}  // namespace tally::pmu::translate
