// What the ptrace and step drivers both need to know of a system call, to keep probes right.
#pragma once

#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "core/process/registers.h"

namespace tally::pmu {

// A program makes its code writable to relocate or patch it. Its module is still there, so observers are not told.
inline bool only_withholds_execution(const process::Registers& call) {
  const long number = call.syscall_number();
  return (number == SYS_mprotect || number == SYS_pkey_mprotect) && (call.syscall_argument(2) & PROT_EXEC) == 0;
}

// Whether a call can change a file through a descriptor. An ioctl can make it a clone of another.
inline bool writes_through_descriptor(long number) {
  constexpr std::array<long, 11> calls = {SYS_write,    SYS_pwrite64,  SYS_writev,    SYS_pwritev,
                                          SYS_pwritev2, SYS_ftruncate, SYS_fallocate, SYS_copy_file_range,
                                          SYS_sendfile, SYS_splice,    SYS_ioctl};
  return std::ranges::count(calls, number) != 0;
}

}  // namespace tally::pmu
