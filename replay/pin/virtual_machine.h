#pragma once

#include "core/process/task.h"
#include "replay/syscalls/call.h"
#include "replay/x86_64/cpu_profile.h"

namespace tally::replay {

// The machine that the program is told of: one CPU, a fixed size of memory, no cgroups, and the name localhost.
// Runtimes size their pools of threads and their heaps by these. One CPU is also true, since threads take turns.
class VirtualMachine {
 public:
  static constexpr uint64_t memory_size = uint64_t{8} << 30;

  explicit VirtualMachine(CpuProfile& cpu) : cpu_(cpu) {}

  // Answers the calls that ask for or set the CPUs that a thread may use, and those that only some hosts allow.
  static std::optional<int64_t> answer(process::Task& task, const Call& call);
  // For a call that has succeeded.
  static void pin_outputs(const process::Memory& memory, const Call& call);
  // Whether this is one of the kernel's files that such a machine would not have.
  static bool lacks_file(std::string_view path);
  // Whether it is one that text_of() knows.
  static bool has_text_for(std::string_view path);
  std::string text_of(std::string_view path, std::string_view real_text) const;

 private:
  std::string cpuinfo(std::string_view real_text) const;

  CpuProfile& cpu_;
};

}  // namespace tally::replay
