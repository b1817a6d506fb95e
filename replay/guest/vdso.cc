#include "replay/guest/vdso.h"

#include <elf.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "core/process/substitute_vdso.h"

namespace tally::replay {

bool substitute_vdso(pmu::translate::GuestThread& thread, process::StartupTable& table) {
  constexpr AddressRange range = process::substitute_vdso_range;
  const int64_t place = thread.supervisor().call(thread, SYS_mmap,
                                                 {range.begin.value, range.size(), PROT_READ | PROT_EXEC,
                                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, UINT64_MAX, 0});
  const bool is_mapped = static_cast<uint64_t>(place) == range.begin.value &&
                         thread.task().memory().write(range.begin, process::substitute_vdso());
  is_mapped ? table.set(AT_SYSINFO_EHDR, range.begin.value) : table.hide_vdso();
  return is_mapped;
}

void note_vdso(RecordedEvent& exec) {
  exec.regions.push_back({process::substitute_vdso_range, PROT_READ | PROT_EXEC});
  exec.writes.push_back({process::substitute_vdso_range.begin, std::string(as_text(process::substitute_vdso()))});
}

}  // namespace tally::replay
