#include "pmu/translate/supervisor/remote_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "core/error.h"
#include "core/process/descriptors.h"
#include "pmu/translate/architecture.h"

namespace tally::pmu::translate {
namespace {

// The last byte of the runtime's code page is 0, which serves as an empty name.
constexpr uint64_t empty_string_address = TALLY_DIRECTORY_COUNT - 1;
constexpr uint64_t no_file = ~uint64_t{0};

// Passes on the result of a remote system call, or throws if it failed for any reason but the process's death.
int64_t check_remote(int64_t result, std::string_view operation) {
  if (result >= 0 || result == -ESRCH) return result;
  throw os_error(static_cast<int>(-result), fmt::format("{} in the program", operation),
                 "raise the hard limits on files and address space (ulimit -Hn, -Hv), or use --engine step");
}

}  // namespace

RemoteMemory::RemoteMemory(process::Tracer& tracer, process::Task& task, ResourceLimits& limits, uint64_t own_size)
    : task_(task),
      limits_(limits),
      own_size_(own_size),
      remote_(tracer, task, own_size == 0 ? Address{} : runtime_syscall_instruction()) {}

// The code page is mapped executable from the start, and written from here: a program that has asked for
// PR_SET_MDWE, or whose parent has, may not make memory executable later.
bool RemoteMemory::map_runtime() {
  constexpr uint64_t private_memory = MAP_PRIVATE | MAP_ANONYMOUS;
  const int64_t mapped = remote_.call(SYS_mmap, {TALLY_RUNTIME, runtime_range.size(), PROT_READ | PROT_WRITE,
                                                 private_memory | MAP_FIXED_NOREPLACE, no_file, 0});
  if (mapped == -ESRCH) return false;
  if (mapped == -ENOMEM) check_remote(mapped, "map memory");
  if (mapped != TALLY_RUNTIME) {
    throw Error(fmt::format("the translate engine needs the addresses from {} to {}, which {} does not leave free",
                            hex(runtime_range.begin), hex(runtime_range.end), task_.name()),
                "link it at a higher address, lower vm.mmap_min_addr, or use --engine step");
  }
  check_remote(remote_.call(SYS_mmap, {TALLY_RUNTIME, TALLY_DIRECTORY_COUNT - TALLY_RUNTIME, PROT_READ | PROT_EXEC,
                                       private_memory | MAP_FIXED, no_file, 0}),
               "map executable memory");
  return task_.memory().write(runtime_range.begin, runtime_code());
}

int64_t RemoteMemory::create_file() {
  const auto create = [&] { return remote_.call(SYS_memfd_create, {empty_string_address, MFD_CLOEXEC}); };
  const int64_t descriptor = create();
  return check_remote(descriptor != -EMFILE ? descriptor : ResourceLimits::with_all_descriptors(remote_, task_, create),
                      "create a memory file");
}

// The program creates the file and we open it through /proc. The other way round would fail once the program had
// changed its root, its user or its namespaces.
std::optional<SharedMemory> RemoteMemory::map_shared(size_t size, int protection,
                                                     const std::function<Address(bool again)>& places) {
  limits_.make_room(remote_, task_, own_size_ += size);
  const int64_t theirs = create_file();
  if (theirs < 0) return std::nullopt;
  const Fd ours(::open(process::descriptor_path(task_.tid(), static_cast<int>(theirs)).c_str(), O_RDWR | O_CLOEXEC));
  const int open_error = errno;
  const auto map_at = [&](Address address, uint64_t flags) {
    return remote_.call(SYS_mmap, {address.value, size, static_cast<uint64_t>(protection),
                                   MAP_SHARED | MAP_NORESERVE | flags, static_cast<uint64_t>(theirs), 0});
  };
  const Address first_choice = places(false);
  int64_t mapped = first_choice ? map_at(first_choice, MAP_FIXED_NOREPLACE) : -EEXIST;
  if (mapped < 0) mapped = map_at(places(true), 0);
  if (check_remote(mapped, "map the code cache") < 0 ||
      remote_.call(SYS_close, {static_cast<uint64_t>(theirs)}) == -ESRCH) {
    return std::nullopt;
  }
  if (!ours)
    throw os_error(open_error, "open the program's code cache",
                   open_error == EMFILE ? "" : "run Tally as the same user, or use --engine step");
  if (::ftruncate(ours.get(), static_cast<off_t>(size)) != 0) {
    throw os_error(errno, fmt::format("make a code cache of {} MiB", size >> 20),
                   "it is a file in memory, so raise the hard limit on file size (ulimit -Hf), or use --engine step");
  }
  return SharedMemory({size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, ours.get(), 0, "the code cache"},
                      {static_cast<uint64_t>(mapped)});
}

void RemoteMemory::unmap(AddressRange range) {
  check_remote(remote_.call(SYS_munmap, {range.begin.value, range.size()}), "unmap an old code cache");
  own_size_ -= range.size();
}

}  // namespace tally::pmu::translate
