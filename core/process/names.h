// The names of system calls and signals, on the architecture that this was built for.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace tally::process {

// "openat", or "syscall 999" for a number that has no name here.
std::string syscall_name(long number);
// From a name, in either letter case, or a number.
std::optional<long> syscall_number(std::string_view name);
std::vector<std::string> syscall_names();

// "SIGSEGV", "SIGRTMIN+2", or "signal 32" for a number that has no name.
std::string signal_name(int number);
// From a name, in either letter case and with or without "SIG", or a number.
std::optional<int> signal_number(std::string_view name);
std::vector<std::string> signal_names();

}  // namespace tally::process
