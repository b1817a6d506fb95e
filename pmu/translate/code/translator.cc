#include "pmu/translate/code/translator.h"

#include <algorithm>

#include "pmu/translate/code/body_map.h"
#include "pmu/translate/code/emitter.h"
#include "pmu/translate/code/linker.h"

namespace tally::pmu::translate {
namespace {

bool is_satisfied(const Graph& graph, const Request& request) {
  if (graph.find_block(request.source) == no_node) return false;
  if (request.need == Request::block) return true;
  if (request.need == Request::link) {
    const NodeId stub = graph.find(request.source, NodeKind::stub, request.branch);
    return stub == no_node || graph[stub].is_dead();
  }
  const NodeKind kind = request.need == Request::target_check ? NodeKind::target_check : NodeKind::entry;
  return graph.find(request.source, kind, request.branch) != no_node;
}

void translate_batch(Unit& unit, const Request& request, Pid pid, bool is_hint) {
  const Batch& batch = Explorer(unit, pid).explore(request);
  NodeWriter writer(unit, pid);
  Emitter(writer, request).emit(batch);
  Linker(writer).link(request);
  if (!unit.changeable()) unit.hints().note(request, is_hint);
}

// A thread has overtaken the hints. It gets a stretch of them, so that it does not stop again at once.
void catch_up_with(Unit& unit, const Request& request, const CodeReader& reader) {
  constexpr size_t window = 256;
  constexpr size_t lead = 32;
  const auto coming = unit.hints().coming().first(std::min(window, unit.hints().coming().size()));
  const auto found = std::ranges::find(coming, request);
  if (found == coming.end()) return;
  for (size_t left = found - coming.begin() + lead; left > 0 && unit.has_hints(); --left) take_hint(unit, reader);
}

}  // namespace

NodeId translate(Unit& unit, const Request& request, const CodeReader& reader) {
  if (!unit.holds(request.source)) return no_node;
  if (unit.has_hints() && !is_satisfied(unit.graph(), request)) catch_up_with(unit, request, reader);
  if (!is_satisfied(unit.graph(), request)) {
    if (unit.changeable()) unit.source().forget();
    unit.source().read_from(reader.memory);
    if (unit.source().at(request.source).empty()) return no_node;
    translate_batch(unit, request, reader.pid, false);
  }
  return unit.graph().find_block(request.source);
}

void take_hint(Unit& unit, const CodeReader& reader) {
  const Request hint = unit.hints().take();
  if (!unit.holds(hint.source) || is_satisfied(unit.graph(), hint)) return;
  unit.source().read_from(reader.memory);
  // The reader is running, and its memory may be gone.
  if (unit.codegen().decode(unit.source().at(hint.source)).op == Op::undecodable) return;
  UnitStatistics& statistics = unit.statistics();
  const uint64_t before = statistics.blocks;
  translate_batch(unit, hint, reader.pid, true);
  statistics.blocks_from_hints += statistics.blocks - before;
}

// It is copied from the cache, since the program's bytes may have changed. Offsets in it are those of the body.
uint32_t prefix_of(Unit& unit, NodeId body, unsigned count) {
  const auto [known, is_new] = unit.prefixes().try_emplace({body, count});
  if (!is_new) return known->second;
  Arena& arena = unit.arena();
  const uint32_t original = unit.graph()[body].cache;
  const uint32_t size = BodyMap(unit, unit.graph()[body]).instruction(count).cache;
  std::vector<Decoded> instructions;
  for (uint32_t done = 0; done < size; done += instructions.back().length) {
    Decoded& instruction = instructions.emplace_back(unit.codegen().decode(arena.code_at(original + done)));
    // An instrument that names a place in its own code must name that place in the copy. A slot is no such place.
    const int64_t target = int64_t{done} + instruction.length + instruction.displacement;
    if (target >= 0 && target <= size && instruction.segment == SegmentUse::none) instruction.rip_relative = false;
  }
  NodeWriter writer(unit, Pid{});
  const NodeId id = writer.add(Node::prefix(body, size));
  emit_copies(arena.code(), arena.code_at(original).first(size), instructions, arena.address_of(original));
  writer.emit_stop(id);
  ModelWriter(writer).adopt_prefix(id);
  return known->second = unit.graph()[id].cache;
}

}  // namespace tally::pmu::translate
