// Maps Tally's own memory into a traced process, by making system calls in one of its threads.
//
// The quick way is for the process to open one of our files through /proc. That fails once it has changed its root,
// its user or its namespaces. It then creates the file itself, and we open that.
#pragma once

#include "core/process/remote_syscalls.h"
#include "pmu/translate/code/shared_memory.h"
#include "pmu/translate/supervisor/interceptors/resource_limits.h"

namespace tally::pmu::translate {

// None if it cannot be made.
Fd create_memory_file(size_t size);

// The task must be able to make calls (see RemoteSyscalls), and have Tally's seccomp filter. If it dies meanwhile,
// nothing throws.
class RemoteMemory {
 public:
  // Gives the address to try first and, if it is called again, one to try if that is taken. If that is taken too, or
  // is 0, the kernel chooses.
  using Places = std::function<Address(bool again)>;

  // `own_size` is how much of the address space is Tally's already. If that is 0, the runtime has yet to be mapped.
  RemoteMemory(process::Tracer& tracer, process::Task& task, ResourceLimits& limits, uint64_t own_size);

  // `tables` is SpareMemory::runtime_tables().
  void map_runtime(const Fd& tables);
  // Nothing if the task has died.
  std::optional<SharedMemory> map_shared(size_t size, int protection, const Places& places);
  // Memory that another process has had. Nothing if this one cannot open it.
  std::optional<Address> map_again(const SharedMemory& memory, int protection, const Places& places);
  void unmap(AddressRange range);

 private:
  // These two return what mmap does.
  int64_t map_ours(const Fd& file, AddressRange range, int protection, int flags);
  static int64_t place(const Places& places, const std::function<int64_t(Address, int flags)>& map_at);
  std::optional<Address> share_ours(const Fd& file, size_t size, int protection, const Places& places);
  std::optional<SharedMemory> share_theirs(size_t size, int protection, const Places& places);

  process::Task& task_;
  ResourceLimits& limits_;
  uint64_t own_size_;
  process::RemoteSyscalls remote_;
};

}  // namespace tally::pmu::translate
