#include "pmu/translate/code/unit.h"

#include <algorithm>

#include "pmu/translate/code/emitter.h"
#include "pmu/translate/code/explorer.h"

namespace tally::pmu::translate {

Unit::Unit(AddressRange range, bool changeable, SharedMemory memory, const CodegenOptions& codegen,
           std::shared_ptr<CounterPages> pages)
    : range_(range),
      changeable_(changeable),
      codegen_(codegen),
      arena_(std::move(memory)),
      graph_(static_cast<uint32_t>(range.size()), std::move(pages)),
      source_(range),
      marks_(sparse_memory(range.size() / 8 + Source::page_bytes)) {}

size_t Unit::least_room(const CodegenOptions& codegen) {
  return Explorer::most_instructions * Emitter::worst_size(codegen);
}

bool Unit::is_satisfied(const Request& request) const {
  if (graph_.find_block(request.source) == no_node) return false;
  if (request.need == Request::block) return true;
  if (request.need == Request::link) {
    const NodeId stub = graph_.find(request.source, NodeKind::stub, request.branch);
    return stub == no_node || graph_[stub].dead;
  }
  const NodeKind kind = request.need == Request::target_check ? NodeKind::target_check : NodeKind::entry;
  return graph_.find(request.source, kind, request.branch) != no_node;
}

NodeId Unit::translate(const Request& request, const process::Task& reader) {
  if (!holds(request.source)) return no_node;
  if (has_hints() && !is_satisfied(request)) catch_up_with(request, reader);
  if (!is_satisfied(request)) {
    if (changeable_) source_.forget();
    source_.read_from(reader.memory());
    if (source_.at(request.source).empty()) return no_node;
    translate_batch(request, reader.pid());
    surprised_ = true;
  }
  return graph_.find_block(request.source);
}

void Unit::translate_batch(const Request& request, Pid pid) {
  Emitter(*this, pid).emit(Explorer(*this, pid).explore(request), request);
  if (!changeable_) history_.push_back(request);
}

void Unit::take_hint(const process::Task& reader) {
  const Request hint = hints_[next_hint_++];
  if (!holds(hint.source) || is_satisfied(hint)) return;
  source_.read_from(reader.memory());
  // The reader is running, and its memory may be gone.
  if (codegen_.decode(source_.at(hint.source)).op == Op::undecodable) return;
  const uint64_t before = block_count_;
  translate_batch(hint, reader.pid());
  blocks_from_hints_ += block_count_ - before;
}

// A thread has overtaken the hints. It gets a stretch of them, so that it does not stop again at once.
void Unit::catch_up_with(const Request& request, const process::Task& reader) {
  constexpr size_t window = 256;
  constexpr size_t lead = 32;
  const auto coming = std::span(hints_).subspan(next_hint_).first(std::min(window, hints_.size() - next_hint_));
  const auto found = std::ranges::find(coming, request);
  if (found == coming.end()) return;
  for (size_t left = found - coming.begin() + lead; left > 0 && has_hints(); --left) take_hint(reader);
}

std::vector<Request> Unit::better_hints() const {
  if (!surprised_) return {};
  std::vector<Request> hints = history_;
  std::ranges::copy(std::span(hints_).subspan(next_hint_), std::back_inserter(hints));
  return hints;
}

bool Unit::add_probe(uint32_t source) {
  if (probes_.contains(source)) return true;
  if (!graph_.blocks_overlapping(source, source + 1).empty()) return false;
  probes_.insert(source);
  return true;
}

bool Unit::has_code_in(AddressRange range) const {
  const Address end = std::min(range.end, range_.end + Source::page_bytes);
  for (Address page = std::max(range.begin, range_.begin); page < end; page = page + Source::page_bytes) {
    if (source_.kind_at(offset_of(page)) != PageKind::no_code) return true;
  }
  return false;
}

void Unit::invalidate(AddressRange range) {
  const Address limit = range_.end + longest_instruction;
  if (range.end <= range_.begin || range.begin >= limit) return;
  const uint32_t begin = offset_of(std::max(range.begin, range_.begin));
  for (const NodeId smc_guard : graph_.blocks_overlapping(begin, offset_of(std::min(range.end, limit))))
    invalidate(smc_guard);
  source_.set_kind(range, PageKind::no_code);
}

void Unit::invalidate(NodeId smc_guard) {
  Node& node = graph_[smc_guard];
  if (std::exchange(node.dead, true)) return;
  unmark(node.source);
  first_guards_.try_emplace(node.source, smc_guard);
  arena_.code().patch(node.cache + node.size, guard_traps_.at(smc_guard));
}

void Unit::redirect(NodeId dead_smc_guard, NodeId new_smc_guard) {
  // Most links lead to the first version. Pointing that at the newest keeps their path short.
  for (const NodeId smc_guard : {dead_smc_guard, first_guards_.at(graph_[dead_smc_guard].source)}) {
    arena_.code().patch(graph_[smc_guard].cache + graph_[smc_guard].size, graph_[new_smc_guard].cache);
  }
}

uint32_t Unit::offset_in_body(const Node& body, unsigned index) const {
  if (index == body.instructions) return body.size + body.detail;
  if (index + 1 == body.instructions && body.op != Op::plain) return body.size;
  uint32_t offset = 0;
  for (; index > 0; --index) offset += codegen_.decode(arena_.code_at(body.cache + offset)).length;
  return offset;
}

unsigned Unit::index_in_body(const Node& body, uint32_t offset) const {
  if (offset >= body.size) return body.instructions - (body.op == Op::plain ? 0 : 1);
  unsigned index = 0;
  for (uint32_t at = 0; at < offset; ++index) at += codegen_.decode(arena_.code_at(body.cache + at)).length;
  return index;
}

uint32_t Unit::prefix(NodeId body, unsigned first, unsigned end) {
  const auto [place, added] = prefixes_.try_emplace(uint64_t{body} << 16 | first << 8 | end);
  if (added) place->second = Emitter(*this, Pid{}).emit_prefix(body, first, end);
  return place->second;
}

}  // namespace tally::pmu::translate
