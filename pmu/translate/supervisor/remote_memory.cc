#include "pmu/translate/supervisor/remote_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "core/error.h"
#include "core/process/descriptors.h"
#include "pmu/translate/architecture.h"
#include "pmu/translate/supervisor/runtime_tables.h"

namespace tally::pmu::translate {
namespace {

// The last byte of the runtime's code page is 0, which serves as an empty name.
constexpr uint64_t empty_string_address = TALLY_DIRECTORY_COUNT - 1;
constexpr uint64_t no_file = ~uint64_t{0};
constexpr int shared_flags = MAP_SHARED | MAP_NORESERVE;

// Passes on the result of a remote system call, or throws if it failed for any reason but the process's death.
int64_t check_remote(int64_t result, std::string_view operation) {
  if (result >= 0 || result == -ESRCH) return result;
  throw os_error(static_cast<int>(-result), fmt::format("{} in the program", operation),
                 "raise the hard limits on files and address space (ulimit -Hn, -Hv), or use --engine step");
}

// The kernel hands out the lowest free number, so a low one shows that we have descriptors to spare.
bool is_affordable(const Fd& file) {
  constexpr rlim_t most = 256;
  rlimit limit{};
  return ::getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
         static_cast<rlim_t>(file.get()) < std::min(limit.rlim_cur / 4, most);
}

SharedMemory map_here(Fd file, size_t size, Address remote) {
  Mapping local(size, PROT_READ | PROT_WRITE, shared_flags, file.get(), 0, "the code cache");
  return {std::move(local), remote, is_affordable(file) ? std::move(file) : Fd()};
}

bool names_file(const std::string& path, const Fd& file) {
  struct stat named{}, own{};
  return ::stat(path.c_str(), &named) == 0 && ::fstat(file.get(), &own) == 0 && named.st_dev == own.st_dev &&
         named.st_ino == own.st_ino;
}

}  // namespace

Fd create_memory_file(size_t size) {
  Fd file(::memfd_create("", MFD_CLOEXEC));
  return file && ::ftruncate(file.get(), static_cast<off_t>(size)) == 0 ? std::move(file) : Fd();
}

RemoteMemory::RemoteMemory(process::Tracer& tracer, process::Task& task, ResourceLimits& limits, uint64_t own_size)
    : task_(task),
      limits_(limits),
      own_size_(own_size),
      remote_(tracer, task, own_size == 0 ? Address{} : runtime_syscall_instruction()) {}

// The code is mapped executable from the start, and written from here: a program that has asked for PR_SET_MDWE, or
// whose parent has, may not make memory executable later.
void RemoteMemory::map_runtime(const Fd& tables) {
  constexpr uint64_t private_memory = MAP_PRIVATE | MAP_ANONYMOUS;
  const int64_t mapped = remote_.call(SYS_mmap, {TALLY_RUNTIME, runtime_range.size(), PROT_READ | PROT_EXEC,
                                                 private_memory | MAP_FIXED_NOREPLACE, no_file, 0});
  if (mapped == -ESRCH) return;
  if (mapped != TALLY_RUNTIME) {
    if (mapped == -ENOMEM || mapped == -EACCES) check_remote(mapped, "map executable memory");
    throw Error(fmt::format("the translate engine needs the addresses from {} to {}, which {} does not leave free",
                            hex(runtime_range.begin), hex(runtime_range.end), task_.name()),
                "link it at a higher address, lower vm.mmap_min_addr, or use --engine step");
  }
  if (!task_.memory().write(runtime_range.begin, runtime_code())) return;
  remote_.use_instruction(runtime_syscall_instruction());

  const AddressRange data{{TALLY_DIRECTORY_COUNT}, runtime_range.end};
  if (map_ours(tables, data, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED) >= 0) return;
  check_remote(remote_.call(SYS_mmap, {data.begin.value, data.size(), PROT_READ | PROT_WRITE,
                                       private_memory | MAP_FIXED, no_file, 0}),
               "map memory");
  RuntimeTables::forget_targets(task_.memory());
}

std::optional<SharedMemory> RemoteMemory::map_shared(size_t size, int protection, const Places& places) {
  Fd file = create_memory_file(size);
  const std::optional<Address> mapped = share_ours(file, size, protection, places);
  return mapped ? map_here(std::move(file), size, *mapped) : share_theirs(size, protection, places);
}

std::optional<Address> RemoteMemory::map_again(const SharedMemory& memory, int protection, const Places& places) {
  return share_ours(memory.file(), memory.range().size(), protection, places);
}

int64_t RemoteMemory::place(const Places& places, const std::function<int64_t(Address, int)>& map_at) {
  const Address first_choice = places(false);
  const int64_t mapped = first_choice ? map_at(first_choice, shared_flags | MAP_FIXED_NOREPLACE) : -EEXIST;
  return mapped >= 0 ? mapped : map_at(places(true), shared_flags);
}

int64_t RemoteMemory::map_ours(const Fd& file, AddressRange range, int protection, int flags) {
  const std::string path = process::descriptor_path(Tid{::getpid()}, file.get());
  // With another root or another /proc, the path could lead the process to anything.
  if (!file || !names_file(fmt::format("/proc/{}/root{}", task_.tid(), path), file)) return -ENOENT;
  if (!task_.memory().write({TALLY_RUNTIME_SCRATCH}, bytes_in<char>({path.c_str(), path.size() + 1}))) return -ESRCH;
  return remote_.run(registers_to_map_file(task_.registers(), range, protection, flags));
}

std::optional<Address> RemoteMemory::share_ours(const Fd& file, size_t size, int protection, const Places& places) {
  limits_.make_room(remote_, task_, own_size_ + size);
  const int64_t mapped = place(
      places, [&](Address address, int flags) { return map_ours(file, {address, address + size}, protection, flags); });
  if (mapped < 0) return std::nullopt;
  own_size_ += size;
  return Address{static_cast<uint64_t>(mapped)};
}

std::optional<SharedMemory> RemoteMemory::share_theirs(size_t size, int protection, const Places& places) {
  const auto create = [&] { return remote_.call(SYS_memfd_create, {empty_string_address, MFD_CLOEXEC}); };
  int64_t theirs = create();
  if (theirs == -EMFILE) theirs = ResourceLimits::with_all_descriptors(remote_, task_, create);
  if (check_remote(theirs, "create a memory file") < 0) return std::nullopt;
  Fd ours(::open(process::descriptor_path(task_.tid(), static_cast<int>(theirs)).c_str(), O_RDWR | O_CLOEXEC));
  const int open_error = errno;
  const int64_t mapped = place(places, [&](Address address, int flags) {
    return remote_.call(SYS_mmap, {address.value, size, static_cast<uint64_t>(protection), static_cast<uint64_t>(flags),
                                   static_cast<uint64_t>(theirs), 0});
  });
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
  own_size_ += size;
  return map_here(std::move(ours), size, {static_cast<uint64_t>(mapped)});
}

void RemoteMemory::unmap(AddressRange range) {
  check_remote(remote_.call(SYS_munmap, {range.begin.value, range.size()}), "unmap an old code cache");
  own_size_ -= range.size();
}

}  // namespace tally::pmu::translate
