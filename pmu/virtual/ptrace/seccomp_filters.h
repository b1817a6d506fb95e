// The seccomp filters that a thread has installed while it was traced. The kernel enforces them, but cannot give their
// SECCOMP_RET_TRACE to the program's tracer. So they are also run here, before each call.
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include <memory>
#include <vector>

#include "core/process/memory.h"
#include "pmu/tracing/interceptor.h"

namespace tally::pmu::vpmu {

// For a program that the kernel has accepted.
uint32_t run_filter(std::span<const sock_filter> program, const seccomp_data& data);

struct FilterRequest {
  std::vector<sock_filter> program;
  uint64_t flags = 0;

  // Nothing unless the call installs a filter.
  static std::optional<FilterRequest> in(const Syscall& call, const process::Memory& memory);
  bool has_succeeded(int64_t result) const {
    return (flags & SECCOMP_FILTER_FLAG_NEW_LISTENER) != 0 ? result >= 0 : result == 0;
  }
};

class SeccompFilters {
 public:
  bool empty() const { return programs_.empty(); }
  void add(std::vector<sock_filter> program);
  // The verdict that takes precedence.
  uint32_t judge(const seccomp_data& data) const;

 private:
  std::vector<std::shared_ptr<const std::vector<sock_filter>>> programs_;
};

}  // namespace tally::pmu::vpmu
