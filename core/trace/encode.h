// From rows to Cap'n Proto messages.
#pragma once

#include "core/trace/container.h"
#include "core/trace/trace.h"

namespace tally::trace {

// The rows that the tables have gained since they were last written.
struct TableUpdate {
  std::vector<std::string_view> strings;
  std::vector<std::pair<ModuleId, Module>> modules;
  std::vector<std::pair<ThreadId, Thread>> threads;
  std::vector<DataObject> data;
  std::vector<Signature> signatures;
  std::vector<Frame> frames;
  std::vector<uint16_t> location_counts;  // of each frame
  std::vector<Location> locations;
  std::vector<Stack> stacks;
  StackId first_stack{};
};

void encode(ContainerWriter& file, const Header& header);
void encode(ContainerWriter& file, const TableUpdate& tables);
void encode(ContainerWriter& file, std::span<const Sample> rows);
void encode(ContainerWriter& file, std::span<const PathCost> rows);
void encode(ContainerWriter& file, std::span<const InstructionCost> rows);
void encode(ContainerWriter& file, std::span<const CallEdge> rows);
void encode(ContainerWriter& file, const Summary& summary);

}  // namespace tally::trace
