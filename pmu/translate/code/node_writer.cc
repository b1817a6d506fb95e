#include "pmu/translate/code/node_writer.h"

namespace tally::pmu::translate {
namespace {

// Kept between batches for its capacity.
thread_local std::vector<Link> open_links;

}  // namespace

NodeWriter::NodeWriter(Unit& unit, Pid pid)
    : unit_(unit),
      graph_(unit.graph()),
      out_(unit.arena().code()),
      codegen_(unit.codegen()),
      bounds_(unit, pid),
      first_new_(graph_.size()),
      links_(open_links) {
  links_.clear();
}

NodeId NodeWriter::add(Node node) {
  node.cache = out_.offset();
  const NodeId id = graph_.add(node);
  if (falling_ != no_node && node.passes_flow()) graph_[falling_].set_successor(id);
  falling_ = no_node;
  return id;
}

void NodeWriter::close_fall_through() {
  if (falling_ == no_node) return;
  add_link({out_.open_jump(may_be_patched(falling_to_, BranchKind::jump)), falling_to_, BranchKind::jump,
            std::exchange(falling_, no_node)});
}

// A jump to code that exists, or is part of this batch, never waits at a stub.
bool NodeWriter::may_be_patched(int64_t target, BranchKind branch) const {
  return branch != BranchKind::jump || !unit_.holds(target) || !unit_.is_marked(static_cast<uint32_t>(target));
}

bool NodeWriter::claim_stub(uint32_t source, BranchKind branch) {
  const NodeId stub = graph_.find(source, NodeKind::stub, branch);
  if (stub == no_node || graph_[stub].is_dead()) return false;
  claimed_stubs_.push_back(stub);
  return true;
}

// In changeable code, what follows may be rewritten without this block being translated again.
Scratch NodeWriter::scratch_at(uint32_t source) const {
  constexpr int longest_lookahead = 24;
  Scratch scratch;
  if (unit_.changeable()) return scratch;
  int64_t place = source;
  for (int i = 0; i < longest_lookahead && unit_.holds(place); ++i) {
    const Bytes code = unit_.source().at(static_cast<uint32_t>(place));
    const Decoded instruction = decode_by_table(code);
    // Without pairing, or with scrubbing, a replay or a watchpoint may look at registers between any two instructions.
    if (i == 0 && codegen_.pairs_calls && !codegen_.scrubs_stack) scratch.reg = register_replaced_by(instruction, code);
    if (codegen_.model.any() && scratch.reg == stamp_register) scratch.reg.reset();
    place += instruction.length;
    if (instruction.op == Op::jump || instruction.op == Op::call) {
      place += instruction.displacement;
    } else if (const auto dead = dead_before(instruction)) {
      scratch.flags = *dead;
      break;
    }
  }
  return scratch;
}

void NodeWriter::emit_counter(NodeId node, Scratch scratch) {
  graph_[node].set_key_place(emit_addition(out_, graph_.add_counter(node), 1, scratch));
}

void NodeWriter::emit_fall_counter(uint32_t source) {
  const NodeId id = add({NodeKind::fall, source});
  const Scratch scratch = scratch_at(source);
  // The jump's block has charged it as taken.
  for (size_t clock = 0; clock < codegen_.clocks.size(); ++clock) {
    if (codegen_.clocks[clock].event == events::Portable::taken_branches)
      emit_addition(out_, clock_slot(clock), 1, scratch);
  }
  emit_counter(id, scratch);
  fall_through(id, source);
}

void NodeWriter::add_taken_counter(const Link& jump) {
  graph_[jump.from].set_counts_taken();
  taken_jumps_.push_back(jump);
}

void NodeWriter::emit_taken_counters() {
  for (const Link& jump : std::exchange(taken_jumps_, {})) {
    const NodeId id = add(Node::taken_counter(graph_[jump.from].source_end(), jump.from));
    out_.patch(jump.field, graph_[id].cache);
    emit_counter(id, scratch_at(static_cast<uint32_t>(jump.target)));
    fall_through(id, jump.target);
    close_fall_through();
  }
}

NodeId NodeWriter::emit_landing(uint32_t source) {
  const NodeId id = add({NodeKind::landing, source, BranchKind::call});
  graph_.index(id);
  claim_stub(source, BranchKind::call);
  emit_after_pairing(out_, BranchKind::call, unit_.address_of(source), codegen_.scrubs_stack);
  fall_through(id, source);
  return id;
}

NodeId NodeWriter::emit_landing_for(NodeId block) {
  const NodeId id = emit_landing(graph_[block].source);
  graph_[std::exchange(falling_, no_node)].set_successor(block);
  out_.jump(graph_[block].cache);
  return id;
}

NodeId NodeWriter::emit_entry(uint32_t source, BranchKind branch) {
  const NodeId id = add({NodeKind::entry, source, branch});
  graph_.index(id);
  if (branch == BranchKind::call) claim_stub(source, branch);
  const bool is_paired = branch != BranchKind::jump && codegen_.pairs_calls;
  if (is_paired) emit_after_pairing(out_, branch, unit_.address_of(source), codegen_.scrubs_stack);
  // An unpaired return has come through a target check, which has logged it as a jump.
  if (codegen_.functions != nullptr && (branch == BranchKind::call || is_paired)) emit_log(source, branch, false);
  if (!unit_.changeable()) emit_counter(id, scratch_at(source));
  fall_through(id, source);
  return id;
}

void NodeWriter::emit_log(uint32_t source, BranchKind branch, bool is_spilled) {
  const FunctionMap::Function& function = bounds_.function(source);
  const bool at_start = function.is_callable && function.range.begin == unit_.address_of(source);
  const uint32_t full = emit_arrival_record(out_, {.packed = Arrival::pack(function.id, at_start, branch),
                                                   .clocks = codegen_.clocks.size(),
                                                   .slots_per_clock = codegen_.slots_per_clock(),
                                                   .is_spilled = is_spilled,
                                                   .flags_are_dead = scratch_at(source).flags == DeadFlags::all});
  cold_stops_.push_back({full, no_node});
}

void NodeWriter::emit_target_check(uint32_t source, BranchKind branch) {
  const NodeId id = add({NodeKind::target_check, source, branch});
  graph_.index(id);
  graph_[id].set_key_place(
      translate::emit_target_check(out_, unit_.arena().routines(), unit_.address_of(source), branch));
  if (branch == BranchKind::jump && codegen_.functions != nullptr) {
    emit_log(source, branch, true);
  } else {
    emit_restore(out_);
  }
  for (const InlineInstrument* instrument : codegen_.instruments) instrument->emit_at_target(out_, source);
}

NodeId NodeWriter::emit_bridge(uint32_t source) {
  const NodeId id = add({NodeKind::bridge, source});
  emit_log(source, BranchKind::jump, false);
  add_link({out_.open_jump(may_be_patched(source, BranchKind::jump)), source, BranchKind::jump, no_node});
  return id;
}

NodeId NodeWriter::emit_far_exit(int64_t target, BranchKind branch) {
  const NodeId id = add({NodeKind::far_exit, 0});
  translate::emit_far_exit(out_, unit_.range().begin + target, branch);
  return id;
}

NodeId NodeWriter::emit_stub(uint32_t source, BranchKind branch) {
  const NodeId id = add({NodeKind::stub, source, branch});
  graph_.index(id);
  emit_trap(out_, id, unit_.arena().routines().ask);
  return id;
}

void NodeWriter::emit_smc_guard(uint32_t source, Bytes code, Scratch scratch) {
  const auto is_writable = [&](size_t place) {
    return unit_.source().kind_at(static_cast<uint32_t>(place)) == PageKind::writable;
  };
  const bool compares = !code.empty() && (is_writable(source) || is_writable(source + code.size() - 1));
  const NodeId id = add({NodeKind::smc_guard, source});
  SmcGuard guard = translate::emit_smc_guard(out_, unit_.address_of(source), compares ? code : Bytes());
  graph_[id].set_key_place(guard.switch_at);
  unit_.guards().set_source(id, code);
  guard_stops_.push_back({id, std::move(guard.on_change)});

  const NodeId counter = add({NodeKind::own_counter, source});
  emit_counter(counter, compares ? Scratch{DeadFlags::all} : scratch);
  if (compares) emit_guard_end(out_, unit_.address_of(source), scratch.flags);
  fall_through(counter, source);
}

void NodeWriter::emit_probe(uint32_t source) {
  const NodeId id = add({NodeKind::probe, source});
  const InlineNeeds wanted = unit_.probe_needs(source);
  if ((wanted & needs::stop) != 0) {
    emit_stop(id);
  } else if (wanted == 0) {
    emit_placeholder(out_);
  } else {
    const RegisterUse logged{.needed = codegen_.model.any() ? RegisterUse::all : uint16_t{0}};
    ModelRegisters registers(out_);
    registers.lend(logged);
    emit_logged_probe(out_, unit_.address_of(source), wanted);
    registers.take_back(logged);
  }
  fall_through(id, source);
}

// A clock's slot counts down, and the deadline is passed when it turns negative.
void NodeWriter::emit_clock(size_t clock, uint32_t source, int8_t weight, Scratch scratch) {
  const NodeId id = add(Node::clock_gate(source, clock));
  if (codegen_.clocks[clock].has_deadlines) {
    cold_stops_.push_back({emit_countdown(out_, clock_slot(clock), weight, scratch), id});
  } else {
    const size_t part = unit_.statistics().blocks % codegen_.slots_per_clock();
    emit_addition(out_, clock_slot(clock + part), static_cast<int8_t>(-weight), scratch);
  }
  fall_through(id, source);
}

void NodeWriter::emit_stop(NodeId node) { emit_trap(out_, node, unit_.arena().routines().trap); }

void NodeWriter::emit_cold_stops() {
  for (const auto& [field, node] : std::exchange(cold_stops_, {})) {
    const NodeId id = add(node == no_node ? Node::log_full(field + sizeof field) : Node::trap_of(node));
    emit_stop(node == no_node ? id : node);
    out_.patch(field, graph_[id].cache);
  }
  for (const auto& [guard, fields] : std::exchange(guard_stops_, {})) {
    const uint32_t on_change = graph_[add(Node::trap_of(guard))].cache;
    for (const uint32_t field : fields) out_.patch(field, on_change);
    if (!fields.empty()) emit_guard_end(out_, unit_.address_of(graph_[guard].source), DeadFlags::none);
    unit_.guards().set_traps(guard, on_change, out_.offset());
    emit_stop(guard);
  }
}

}  // namespace tally::pmu::translate
