#include "pmu/virtual/ptrace/program_maps.h"

#include <sys/mman.h>

#include "core/error.h"
#include "core/files.h"
#include "core/process/proc_file.h"
#include "core/text.h"
#include "pmu/translate/supervisor/address_space.h"

namespace tally::pmu::vpmu {

Fd program_maps(translate::GuestThread& thread) {
  const std::string real = process::read_proc_file(thread.task().tid(), "maps").value_or("");
  std::vector<std::string> lines;
  for (const std::string_view line : split(real, '\n')) {
    const size_t dash = line.find('-');
    const std::optional<uint64_t> start = parse_unsigned(line.substr(0, dash), 16);
    if (!start || thread.space().overlaps_own_memory({{*start}, {*start + 1}})) continue;
    // Linux 6.13 split this off [vvar]. rr before 5.9 tries to read it, and aborts, so the two are shown as one.
    if (line.ends_with(" [vvar_vclock]") && !lines.empty() && lines.back().ends_with(" [vvar]")) {
      const std::string_view end = line.substr(dash, line.find(' ') - dash);
      lines.back().replace(dash, end.size(), end);
    } else {
      lines.emplace_back(line);
    }
  }
  Fd file(check_os(::memfd_create("maps", MFD_CLOEXEC), "make a file for a tracee's memory map"));
  write_all(file.get(), join(lines, "\n") + "\n", "a tracee's memory map");
  return file;
}

}  // namespace tally::pmu::vpmu
