#include "pmu/translate/supervisor/refusal.h"

#include "core/process/maps.h"

namespace tally::pmu::translate {

Error refuse(process::Task& task, std::string_view what) {
  return Error(fmt::format("{} {}, which the translate engine cannot run", task.name(), what),
               "count it with --engine perf on a host that passes pmucheck or, if it is short, try --engine step; "
               "for calls, lines and writes alone, use --engine ptrace");
}

Error refuse_instruction(process::Task& task, Address address, Op op) {
  std::string place = hex(address);
  for (const process::MapEntry& entry : process::read_maps(task.tid())) {
    if (entry.range.contains(address) && !entry.path.empty()) place += " in " + entry.path;
  }
  std::array<uint8_t, longest_instruction> code{};
  const size_t readable = task.memory().read(address, code);
  const size_t length = decode_by_table(code).length;
  for (size_t i = 0; i < (length != 0 ? std::min(length, readable) : readable); ++i) {
    place += fmt::format("{}{:02x}", i == 0 ? ", bytes " : " ", code[i]);
  }
  std::string_view what = "has an unknown or unreadable instruction";
  if (op == Op::legacy_system_call) {
    return Error(fmt::format("cannot record: {} makes a 32-bit system call with int 0x80 (at {})", task.name(), place),
                 "have it use the syscall instruction");
  }
  if (op == Op::far_transfer) what = "has a far or 16-bit branch";
  return refuse(task, fmt::format("{} (at {})", what, place));
}

}  // namespace tally::pmu::translate
