#pragma once

#include "core/trace/trace.h"

namespace tally::trace {

// All of a trace but its figures. Each table is indexed by row(id), and the reader has checked every id.
struct Catalog {
  Header header;
  // Set when reading ends. If the trace is not complete, its totals are the sums of what was read, marked incomplete.
  Summary summary;
  bool complete = false;

  std::vector<std::string> strings{1};
  std::vector<Module> modules{1};
  std::vector<Thread> threads{1};
  std::vector<Frame> frames{1};
  std::vector<Stack> stacks{2};
  std::vector<DataObject> data{1};
  std::vector<Signature> signatures{1};
  // Frame i has the locations from location_starts[i] up to location_starts[i + 1].
  std::vector<Location> all_locations;
  std::vector<uint32_t> location_starts = {0, 0};

  const std::string& operator[](StringId id) const { return strings[row(id)]; }
  const Module& operator[](ModuleId id) const { return modules[row(id)]; }
  const Thread& operator[](ThreadId id) const { return threads[row(id)]; }
  const Frame& operator[](FrameId id) const { return frames[row(id)]; }
  const Stack& operator[](StackId id) const { return stacks[row(id)]; }
  const DataObject& operator[](DataId id) const { return data[row(id)]; }
  const Signature& operator[](SignatureId id) const { return signatures[row(id)]; }

  // Inlined functions, innermost first, and then the real one. There may be none.
  std::span<const Location> locations(FrameId id) const {
    return {all_locations.data() + location_starts[row(id)], all_locations.data() + location_starts[row(id) + 1]};
  }
};

}  // namespace tally::trace
