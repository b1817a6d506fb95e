// What each system call does to the program's memory, and how it is replayed. Each family has a table of its own.
// A call that no table has cannot be recorded.
#pragma once

#include <functional>

#include "replay/syscalls/call.h"

namespace tally::replay {

// A call that has returned, or has blocked.
struct Outcome {
  const Call& call;
  int64_t result;
  const process::Memory& memory;
};

// Adds the memory that the kernel may have written; too much does no harm. False if the call is one of many under
// one number, and this one is not known.
using Output = std::function<bool(const Outcome&, std::vector<AddressRange>&)>;

struct SyscallRule {
  long number;
  std::vector<Output> outputs = {};
  bool writes_on_failure = false;
};

bool is_recordable(const Call& call);
// Nothing if that is not known.
std::optional<std::vector<AddressRange>> outputs_of(const Outcome& outcome);
// "ioctl 0x5401", "prctl 22" or "read".
std::string name_of(const Call& call);

// The error with which a recording turns the call down, so that the program does the same by other means.
std::optional<int> declined(const Call& call);
// Whether a replay makes it just as it is, because it changes the process itself. play/ deals with the calls that
// choose addresses, or start and end threads. All others are skipped.
bool changes_process(const Call& call);

// For the tables. Arguments are given by index.
Output fixed(size_t pointer, uint64_t size);
template <typename T>
Output one(size_t pointer) {
  return fixed(pointer, sizeof(T));
}
// As many elements as the result says, or as another argument does.
Output by_result(size_t pointer, uint64_t element = 1);
Output by_argument(size_t pointer, size_t count, uint64_t element = 1);
// A socket address or option, and the socklen_t that gives its size.
Output with_length(size_t pointer, size_t length_pointer);

// One of the operations of a call such as fcntl, with the bytes that it writes at an argument.
struct Operation {
  uint32_t code;
  uint32_t size = 0;
};
Output by_operation(size_t code, size_t pointer, std::vector<Operation> operations);

std::vector<SyscallRule> file_syscalls();
std::vector<SyscallRule> control_syscalls();
std::vector<SyscallRule> socket_syscalls();
std::vector<SyscallRule> process_syscalls();
std::vector<SyscallRule> memory_syscalls();
std::vector<SyscallRule> time_and_signal_syscalls();

}  // namespace tally::replay
