// Maps Tally's own memory into a traced process, by making system calls in one of its threads.
#pragma once

#include "core/process/remote_syscalls.h"
#include "pmu/translate/code/shared_memory.h"
#include "pmu/translate/supervisor/interceptors/resource_limits.h"

namespace tally::pmu::translate {

// The task must be able to make calls (see RemoteSyscalls). If it dies meanwhile, nothing throws.
class RemoteMemory {
 public:
  // `own_size` is how much of the address space is Tally's already. If that is 0, the runtime has yet to be mapped.
  RemoteMemory(process::Tracer& tracer, process::Task& task, ResourceLimits& limits, uint64_t own_size);

  // False if the task has died.
  bool map_runtime();
  // `places` gives the address to try first and, if it is called again, one to try if that is taken. If that is taken
  // too, or is 0, the kernel chooses. Nothing if the task has died.
  std::optional<SharedMemory> map_shared(size_t size, int protection, const std::function<Address(bool again)>& places);
  void unmap(AddressRange range);

 private:
  int64_t create_file();

  process::Task& task_;
  ResourceLimits& limits_;
  uint64_t own_size_;
  process::RemoteSyscalls remote_;
};

}  // namespace tally::pmu::translate
