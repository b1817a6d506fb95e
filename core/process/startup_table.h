#pragma once

#include <vector>

#include "core/process/task.h"

namespace tally::process {

// The table at the stack pointer of a program that has yet to run.
class StartupTable {
 public:
  explicit StartupTable(Task& task);

  std::optional<uint64_t> auxiliary(uint64_t type) const;
  // The whole vector, as /proc/PID/auxv has it.
  std::string auxiliary_bytes() const;
  // Keeps only these entries of the auxiliary vector, in this order.
  void keep(std::span<const uint64_t> types);
  void set(uint64_t type, uint64_t value);
  // The C library then asks the kernel for the time, where a pilot sees it.
  void hide_vdso();
  // Writes the table back, right under the strings that it points to, and moves the stack pointer to it.
  void store();

 private:
  Task& task_;
  std::vector<uint64_t> pointers_;  // argc, the arguments and the environment, with their terminators
  std::vector<std::pair<uint64_t, uint64_t>> auxiliary_;
};

}  // namespace tally::process
