#include "pmu/translate/code/position.h"

#include "pmu/translate/code/body_map.h"

namespace tally::pmu::translate {
namespace {

// A prefix has the offsets of the body that it is a copy of.
NodeId body_id(const Position& position) {
  return position->kind == NodeKind::prefix ? position->subject() : position.node;
}
const Node& body_at(const Position& position) { return position.unit->graph()[body_id(position)]; }

// The offset in the template of the last instruction, if the thread is in that.
std::optional<uint32_t> offset_in_last(const Position& position) {
  if (position->kind != NodeKind::body || position->op() == Op::plain) return std::nullopt;
  if (position.offset < position->plain_cache_size()) return std::nullopt;
  return position.offset - position->plain_cache_size();
}

// A jump to the next instruction's block may follow a conditional jump that has no fall counter.
std::optional<uint32_t> completion_of(const Position& position) {
  const Node& body = body_at(position);
  if (body.counts_taken()) return conditional_jump_size;
  const std::optional<uint32_t> offset = completed_at(body.op(), body.last_size());
  return offset ? std::optional(position.unit->graph().lead_of_last(body) + *offset) : std::nullopt;
}

bool is_at_instruction(const Position& position) {
  if (position.offset >= position->plain_cache_size()) return position.offset == position->plain_cache_size();
  // The CPU stops only between instructions, so in a body of simple copies there is nothing to look up.
  const Node& body = body_at(position);
  return body.plain_cache_size() == body.plain_size() ||
         BodyMap(*position.unit, body).containing(position.offset).cache == position.offset;
}

Departure depart_from_body(const Position& position, FlowCorrections& corrections) {
  const Unit& unit = *position.unit;
  const NodeId id = body_id(position);
  const Node& body = unit.graph()[id];
  const BodyMap map(unit, body);
  const std::optional<uint32_t> in_last = position.trapping ? std::nullopt : offset_in_last(position);
  const bool completed =
      position.offset == Position::past_last || (in_last && in_last >= completion_of(position).value_or(UINT32_MAX));
  const uint32_t plain_end = position->plain_cache_size();
  const BodyMap::Place place =
      completed ? map.instruction(body.instructions())
                : map.containing(position.trapping ? plain_end : std::min(position.offset, plain_end));
  --corrections[{id, place.index}];
  return {.pc = unit.address_of(body.source + place.source),
          .not_run = counts_from(body, place.index),
          .clocks_charged = unit.codegen().clocks.size(),
          .past_probe = place.index == 0 && unit.graph().is_after_probe(id),
          .unfinished = completed ? body.op() : Op::plain};
}

void depart_from_counter(const Position& position, FlowCorrections& corrections) {
  const Node& counter = *position;
  const bool is_written = position.offset >= counter.counted_at();
  // Its jump has come this way, and would otherwise pass for having gone the other.
  if (!is_written && counter.counts_an_edge()) ++corrections[{position.node, 0}];
  if ((is_written || counter.counts_an_edge()) && counter.successor() != no_node)
    --corrections[{counter.successor(), 0}];
}

}  // namespace

Position locate(Unit* unit, const ThreadArea& area, Address pc) {
  if (unit == nullptr) return {};
  const auto offset = static_cast<uint32_t>(pc - unit->arena().range().begin);
  if (unit->arena().routines().leads_to_trap(offset)) return {unit, area.trapped_node(), 0, true};
  const NodeId id = unit->graph().node_at(offset);
  const Node& node = unit->graph()[id];
  if (id != no_node && node.kind == NodeKind::trap_of) return {unit, node.subject(), 0, true};
  if (node.kind == NodeKind::model_stub) {
    const ModelSite& site = unit->model_sites()[node.model_site()];
    return {unit, site.node, site.check.field - unit->graph()[site.node].cache};
  }
  return {unit, id, offset - node.cache};
}

bool is_boundary(const Position& position) {
  if (position.node == no_node || position.trapping) return false;
  switch (position->kind) {
    case NodeKind::body:
    case NodeKind::prefix: {
      const std::optional<uint32_t> in_last = offset_in_last(position);
      return is_at_instruction(position) || (in_last && in_last == completion_of(position));
    }
    case NodeKind::probe:
    case NodeKind::clock:
    case NodeKind::smc_guard: return position.offset == 0;
    default: return false;
  }
}

bool starts_instruction(const Position& position) {
  if (!position.is_in_body() || !is_at_instruction(position)) return false;
  if (position.offset < position->plain_cache_size()) return true;
  if (position->kind == NodeKind::prefix) return false;
  const Op op = position->op();
  return is_branch(op) || op == Op::transaction || op == Op::loads_flags;
}

bool owes_instruction(const Position& position) {
  if (position.offset != 0 || (position->kind != NodeKind::body && position->kind != NodeKind::clock)) return false;
  const Graph& graph = position.unit->graph();
  const Node& body = graph[graph.body_of(position.node)];
  return graph.is_after_probe(position.node) && (body.plain_size() != 0 || is_branch(body.op()));
}

bool is_before_system_call(const Position& position) {
  if (!position.is_in_body()) return false;
  const std::optional<uint32_t> in_last = offset_in_last(position);
  // A lead cannot be rolled back, and has nothing in it that blocks.
  return in_last && (position->op() == Op::system_call || position->op() == Op::legacy_system_call) &&
         in_last >= position.unit->graph().lead_of_last(*position) && in_last < completion_of(position);
}

bool roll_back(Position& position, const ThreadArea& area, process::Registers& registers) {
  if (!position.is_in_body()) return false;
  const Unit& unit = *position.unit;
  if (const std::optional<uint32_t> in_last = offset_in_last(position)) {
    const Graph& graph = unit.graph();
    const uint32_t end = position.node + 1 < graph.size() ? graph[position.node + 1].cache : unit.arena().code_end();
    position.offset = position->plain_cache_size();
    const uint32_t lead = graph.lead_of_last(*position);
    roll_back_last(position->op(), *in_last - std::min(*in_last, lead), end - position->cache - position.offset - lead,
                   area.data(), registers);
  } else {
    const BodyMap map(unit, body_at(position));
    const BodyMap::Place place = map.containing(position.offset);
    const Expansion* const expansion = map.expansion_at(place);
    const uint32_t done = std::exchange(position.offset, place.cache) - place.cache;
    if (expansion != nullptr && done > expansion->lead) {
      roll_back_rewrite(expansion->spills, done - expansion->lead, area.data(), registers);
    }
  }
  registers.set_pc(unit.arena().address_of(position->cache + position.offset));
  return true;
}

std::optional<Address> way_past_unwritable_stack(const Position& position) {
  if (position.unit == nullptr || position.node != no_node || position.trapping) return std::nullopt;
  const Arena& arena = position.unit->arena();
  if (position.offset != arena.routines().return_writes) return std::nullopt;
  return arena.address_of(arena.routines().unpaired_return);
}

std::optional<Address> instruction_before(const Position& position) {
  if (position.node == no_node || position.trapping) return std::nullopt;
  Unit& unit = *position.unit;
  const uint32_t last_byte = position->cache + position.offset - 1;
  const NodeId id = unit.graph().node_at(last_byte);
  const Position before{&unit, id, last_byte - unit.graph()[id].cache};
  if (!before.is_in_body()) return std::nullopt;
  const Node& body = body_at(before);
  return unit.address_of(body.source + BodyMap(unit, body).containing(before.offset).source);
}

Departure depart(const Position& position, FlowCorrections& corrections) {
  const Unit& unit = *position.unit;
  const Graph& graph = unit.graph();
  const Node& node = *position;
  switch (node.kind) {
    case NodeKind::body:
    case NodeKind::prefix: return depart_from_body(position, corrections);
    case NodeKind::stub:
      // The edge that it came by has become a free one since, and so passes for having reached its target.
      if (node.is_dead() && graph[node.replacement()].passes_flow()) --corrections[{node.replacement(), 0}];
      return {};
    case NodeKind::landing:
    case NodeKind::probe: --corrections[{position.node, 0}]; return {unit.address_of(node.source)};
    case NodeKind::clock:
      --corrections[{position.node, 0}];
      return {.pc = unit.address_of(node.source),
              .not_run = counts_from(graph[graph.body_of(position.node)], 0),
              .clocks_charged = node.clock() + (position.trapping ? 1U : 0U),
              .past_probe = graph.is_after_probe(position.node)};
    case NodeKind::smc_guard: return {unit.address_of(node.source)};
    default:
      if (node.is_counter()) depart_from_counter(position, corrections);
      return {};
  }
}

}  // namespace tally::pmu::translate
