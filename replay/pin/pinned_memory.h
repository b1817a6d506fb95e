// Changing the program's memory where a failure would let an unpinned value through.
#pragma once

#include <map>

#include "core/process/task.h"

namespace tally::replay {

// Does nothing if the memory is not mapped, as when the process has been killed. Throws if it is, and cannot be
// written.
void overwrite(const process::Memory& memory, Address place, Bytes bytes);

template <typename T>
void overwrite_value(const process::Memory& memory, Address place, const T& value) {
  overwrite(memory, place, {reinterpret_cast<const uint8_t*>(&value), sizeof value});
}

// Calls `change` on the object at a place, if there is one.
template <typename T>
void change_value(const process::Memory& memory, Address place, const auto& change) {
  std::optional<T> value = place ? memory.read_value<T>(place) : std::nullopt;
  if (!value) return;
  change(*value);
  overwrite_value(memory, place, *value);
}

// Memory that is changed for the kernel to read, and put back when the call is over.
class ArgumentPatches {
 public:
  void patch(const process::Task& task, Address place, Bytes bytes);
  template <typename T>
  void patch_value(const process::Task& task, Address place, const T& value) {
    patch(task, place, {reinterpret_cast<const uint8_t*>(&value), sizeof value});
  }
  void restore(const process::Task& task) { restore_in(task, task.memory()); }
  // After an exec, the memory is gone unless the task had it from this parent, by vfork.
  void after_exec(const process::Task& task, std::optional<Tid> parent);

 private:
  void restore_in(const process::Task& task, const process::Memory& memory);

  std::multimap<const process::Task*, std::pair<Address, std::string>> originals_;
};

}  // namespace tally::replay
