#pragma once

#include <functional>
#include <vector>

#include "core/process/task.h"

namespace tally::replay {

// All that the kernel puts on the stack of a new program, as values that can be laid out again at other addresses.
class InitialStack {
 public:
  struct Image {
    Address start;  // the stack pointer
    std::string bytes;
    AddressRange arguments;  // the text of them
    AddressRange environment;
    AddressRange auxiliary;
  };

  // From the stack of a task that has yet to run, which ends at `end`.
  InitialStack(process::Task& task, Address end);

  Address entry() const;
  // For the addresses of code in the auxiliary vector.
  void move_addresses(const std::function<Address(Address)>& moved);
  // For the path that was given to exec, which is also an argument of a script's interpreter.
  void change_program_path(const std::function<std::string(const std::string&)>& change);
  // The strings get room in large steps, so that their lengths do not shift the stack pointer, and with it the
  // alignment of every local variable.
  Image lay_out(Address end) const;

 private:
  std::vector<std::string> arguments_;
  std::vector<std::string> environment_;
  std::vector<std::pair<uint64_t, uint64_t>> auxiliary_;
  std::string random_;
  std::string platform_;
  std::string program_path_;
};

}  // namespace tally::replay
