// An x86-64 Linux thread, in gdb's terms.
#pragma once

#include "pmu/observer.h"

namespace tally::replay {

// The XML that names the registers.
std::string target_description();
// The bytes of each, in that order. `call` is the system call that the thread stands at, if gdb has asked for those.
std::vector<std::string> load_registers(pmu::Thread& thread, std::optional<long> call = {});
// Nothing if there is no such register, or it has more than 64 bits. It is quick for the general ones.
std::optional<uint64_t> register_value(pmu::Thread& thread, size_t number);
// The numbers of those that gdb needs at every stop.
std::span<const size_t> frame_registers();
// Sets the register `first` and as many after it as there are bytes for. False if those do not fit. Selectors and the
// number of the system call stay as they are.
bool store_registers(process::Task& task, size_t first, std::string_view bytes);

inline constexpr std::string_view target_triple = "x86_64-pc-linux-gnu";

// gdb numbers signals in its own way.
int gdb_signal(int signal);

}  // namespace tally::replay
