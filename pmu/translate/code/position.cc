#include "pmu/translate/code/position.h"

namespace tally::pmu::translate {
namespace {

bool is_system_call(Op op) { return op == Op::system_call || op == Op::legacy_system_call; }

// Whether a probe is among the gates just before node `id`.
bool follows_probe(const Graph& graph, NodeId id) {
  while (!graph[id].starts_block) {
    if (graph[--id].kind == NodeKind::probe) return true;
  }
  return false;
}

Departure depart_from_body(const Unit& unit, NodeId id, unsigned index, FlowCorrections& corrections) {
  const Node& body = unit.graph()[id];
  --corrections[{id, index}];
  return {.pc = unit.address_of(body.source + unit.offset_in_body(body, index)),
          .not_run = counts_from(body, index),
          .clocks_charged = unit.codegen().clocks.size(),
          .past_probe = index == 0 && follows_probe(unit.graph(), id)};
}

unsigned instructions_run(const Position& position) {
  const Node& body = *position;
  const bool call_made = is_system_call(body.op) && position.offset >= uint32_t{body.size} + body.detail;
  if (call_made || position.offset == Position::past_last) return body.instructions;
  return position.unit->index_in_body(body, position.trapping ? body.size : position.offset);
}

}  // namespace

Position locate(Unit* unit, const ThreadArea& area, Address pc) {
  if (unit == nullptr) return {};
  const Arena& arena = unit->arena();
  const auto offset = static_cast<uint32_t>(pc - arena.range().begin);
  if (offset >= arena.ask() && offset <= arena.trapped()) {
    return {unit, load<NodeId>(area.place(TALLY_TRAP_NODE)), 0, true};
  }
  const NodeId id = unit->graph().node_at(offset);
  const Node& node = unit->graph()[id];
  if (id != no_node && node.kind == NodeKind::trap_of) return {unit, node.next, 0, true};
  return {unit, id, offset - node.cache};
}

bool is_boundary(const Position& position) {
  if (position.node == no_node || position.trapping) return false;
  switch (position->kind) {
    case NodeKind::body:
      return position.offset <= position->size ||
             (is_system_call(position->op) && position.offset == uint32_t{position->size} + position->detail);
    case NodeKind::prefix: return position.offset <= position->size;
    case NodeKind::probe:
    case NodeKind::clock:
    case NodeKind::smc_guard: return position.offset == 0;
    default: return false;
  }
}

bool owes_instruction(const Position& position) {
  if (position.offset != 0 || (position->kind != NodeKind::body && position->kind != NodeKind::clock)) return false;
  const Graph& graph = position.unit->graph();
  const Node& body = graph[graph.body_after(position.node)];
  return follows_probe(graph, position.node) && (body.size != 0 || body.op <= Op::function_return);
}

bool roll_back(Position& position, const ThreadArea& area, process::Registers& registers) {
  if (position.node == no_node || position->kind != NodeKind::body) return false;
  const Node& body = *position;
  user_regs_struct& raw_registers = registers.raw;
  const Bytes faulting = position.unit->arena().code_at(body.cache + position.offset);
  const Op op = decode_by_table(faulting).op;
  if (op == Op::call || op == Op::indirect_call) raw_registers.rsp += 8;
  if (body.op == Op::far_access) {
    constexpr size_t modrm_of_spill = 3;
    const Reg spilled{
        static_cast<uint8_t>(position.unit->arena().code_at(body.cache + body.size)[modrm_of_spill] >> 3 & 7)};
    auto& borrowed =
        spilled == Reg::rbp ? raw_registers.rbp : (spilled == Reg::rsi ? raw_registers.rsi : raw_registers.rdi);
    borrowed = area.word(TALLY_SPILL_RCX);
  } else if (body.op != Op::call) {
    raw_registers.rcx = area.word(TALLY_SPILL_RCX);
    raw_registers.r11 = area.word(TALLY_SPILL_R11);
  }
  position.offset = body.size;
  registers.set_pc(position.unit->arena().address_of(body.cache + body.size));
  return true;
}

std::optional<Address> instruction_before(const Position& position) {
  if (position.node == no_node || position.trapping) return std::nullopt;
  const Unit& unit = *position.unit;
  const uint32_t last_byte = position->cache + position.offset - 1;
  const Node& node = unit.graph()[unit.graph().node_at(last_byte)];
  if (node.kind != NodeKind::body && node.kind != NodeKind::prefix) return std::nullopt;
  uint32_t start = 0;
  while (start < node.size) {
    const uint32_t end = start + unit.codegen().decode(unit.arena().code_at(node.cache + start)).length;
    if (node.cache + end > last_byte) break;
    start = end;
  }
  return unit.address_of(node.source + start);
}

Departure depart(const Position& position, FlowCorrections& corrections) {
  const Unit& unit = *position.unit;
  const Graph& graph = unit.graph();
  const Node& node = *position;
  switch (node.kind) {
    case NodeKind::body: return depart_from_body(unit, position.node, instructions_run(position), corrections);
    case NodeKind::prefix: {
      const Node& body = graph[node.next];
      const uint32_t run = position.trapping ? node.size : std::min<uint32_t>(position.offset, node.size);
      return depart_from_body(unit, node.next, unit.index_in_body(body, node.source - body.source + run), corrections);
    }
    case NodeKind::stub:
      if (node.dead && graph[node.next].passes_flow()) --corrections[{node.next, 0}];
      return {};
    case NodeKind::landing:
    case NodeKind::probe: --corrections[{position.node, 0}]; return {unit.address_of(node.source)};
    case NodeKind::clock:
      --corrections[{position.node, 0}];
      return {.pc = unit.address_of(node.source),
              .not_run = counts_from(graph[graph.body_after(position.node)], 0),
              .clocks_charged = node.detail + (position.trapping ? 1U : 0U),
              .past_probe = follows_probe(graph, position.node)};
    case NodeKind::smc_guard: return {unit.address_of(node.source)};
    default: break;
  }
  if (!node.is_counter()) return {};
  const bool written = position.offset >= node.size;
  // The jump before it has fallen through, and would otherwise pass for taken.
  if (!written && node.kind == NodeKind::fall) ++corrections[{position.node, 0}];
  if ((written || node.kind == NodeKind::fall) && node.next != no_node) --corrections[{node.next, 0}];
  return {};
}

}  // namespace tally::pmu::translate
