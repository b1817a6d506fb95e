// A unit whose code, arena and thread area are all in this process, so that a test can translate code and run it.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "pmu/translate/code/position.h"
#include "pmu/translate/code/translator.h"

namespace tally::pmu::translate {

class SampleUnit {
 public:
  explicit SampleUnit(const std::vector<uint8_t>& code, const CodegenOptions& codegen = {}, bool changeable = false)
      : source_(local_memory(Source::page_bytes)),
        area(local_memory(TALLY_AREA_SIZE)),
        unit(source_.range(), changeable, local_memory(Unit::arena_size(source_.range(), changeable, codegen)), codegen,
             std::make_shared<CounterPages>()) {
    constexpr uint8_t breakpoint = 0xcc;
    std::fill_n(source_.data(), Source::page_bytes, breakpoint);
    std::ranges::copy(code, source_.data());
    unit.source().set_kind(source_.range(), changeable ? PageKind::writable : PageKind::stable);
  }

  NodeId translate(uint32_t source, Request::Need need = Request::block, BranchKind branch = BranchKind::jump) {
    return translate::translate(unit, {source, branch, need}, {memory_, Pid{::getpid()}});
  }
  const Graph& graph() const { return unit.graph(); }
  NodeId body_at(uint32_t source) const { return graph().body_of(graph().find_block(source)); }
  size_t count_nodes(NodeKind kind) const {
    size_t count = 0;
    for (NodeId id = 1; id < graph().size(); ++id) count += graph()[id].kind == kind ? 1 : 0;
    return count;
  }
  uint64_t& counter_of(NodeId node) const {
    const auto number = std::ranges::find(graph().counter_nodes(), node) - graph().counter_nodes().begin();
    return area.word(graph().counter_pages().at(0) + number * sizeof(uint64_t));
  }

 private:
  static SharedMemory local_memory(size_t size) {
    Mapping memory(size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0,
                   "memory");
    const Address address{reinterpret_cast<uint64_t>(memory.data())};
    return {std::move(memory), address};
  }

  process::Memory memory_{Tid{::getpid()}};
  SharedMemory source_;

 public:
  ThreadArea area;
  Unit unit;
};

}  // namespace tally::pmu::translate
