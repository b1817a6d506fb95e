#include "pmu/tracing/remapped.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include <array>
#include <climits>

#include "core/error.h"
#include "core/fd.h"
#include "core/mapping.h"
#include "core/process/proc_file.h"
#include "core/process/substitute_vdso.h"
#include "core/process/syscall_result.h"

namespace tally::pmu {
namespace {

using Mappings = std::vector<process::MapEntry>;

// The argument of PROCMAP_QUERY, an ioctl of /proc/PID/maps since Linux 6.11, which is newer than our headers.
struct MapQuery {
  enum : uint64_t { readable = 1, writable = 2, executable = 4, shared = 8, covering_or_next = 16 };

  uint64_t size = sizeof(MapQuery);
  uint64_t query_flags = covering_or_next;
  uint64_t address = 0;
  uint64_t begin = 0;
  uint64_t end = 0;
  uint64_t flags = 0;
  uint64_t page_size = 0;
  uint64_t file_offset = 0;
  uint64_t inode = 0;
  uint32_t device_major = 0;
  uint32_t device_minor = 0;
  uint32_t name_size = 0;
  uint32_t build_id_size = 0;
  char* name = nullptr;
  char* build_id = nullptr;
};
constexpr unsigned long map_query_request = _IOWR('f', 17, MapQuery);

process::MapEntry entry_from(const MapQuery& query) {
  constexpr std::string_view deleted_mark = " (deleted)";
  std::string_view path = query.name_size != 0 ? query.name : "";
  const bool deleted = path.ends_with(deleted_mark);
  if (deleted) path.remove_suffix(deleted_mark.size());
  return {.range = {{query.begin}, {query.end}},
          .readable = (query.flags & MapQuery::readable) != 0,
          .writable = (query.flags & MapQuery::writable) != 0,
          .executable = (query.flags & MapQuery::executable) != 0,
          .shared = (query.flags & MapQuery::shared) != 0,
          .file_offset = query.file_offset,
          .device = makedev(query.device_major, query.device_minor),
          .inode = query.inode,
          .path = std::string(path),
          .deleted = deleted};
}

// Nothing if the kernel does not answer.
std::optional<Mappings> query_mappings(const Fd& maps, const AddressRange& range) {
  Mappings found;
  std::array<char, PATH_MAX> name{};
  for (Address next = range.begin; next < range.end; next = found.back().range.end) {
    MapQuery query{.address = next.value, .name_size = name.size(), .name = name.data()};
    if (::ioctl(maps.get(), map_query_request, &query) != 0) {
      return errno == ENOENT ? std::optional(std::move(found)) : std::nullopt;
    }
    if (query.begin >= range.end.value) break;
    process::name_substitute_vdso(found.emplace_back(entry_from(query)));
  }
  return found;
}

// The kernel formats only as much of the text as is read. It puts each new mapping below the earlier ones, so the one
// that is wanted is usually near the start.
std::optional<Mappings> scan_mappings(const Fd& maps, const AddressRange& range) {
  Mappings found;
  std::string text;
  std::array<char, PATH_MAX> buffer{};
  for (bool first = true;; first = false) {
    const ssize_t size = retry_interrupted([&] { return ::read(maps.get(), buffer.data(), buffer.size()); });
    if ((size == 0 && first) || (size < 0 && errno == ESRCH)) return std::nullopt;
    if (check_os(size, "read a memory map") == 0) return found;
    text.append(buffer.data(), size);
    const size_t whole_lines = text.rfind('\n') + 1;
    for (process::MapEntry& entry : process::parse_maps(std::string_view(text).substr(0, whole_lines))) {
      if (entry.range.begin >= range.end) return found;
      if (entry.range.overlaps(range)) found.push_back(std::move(entry));
    }
    text.erase(0, whole_lines);
  }
}

}  // namespace

std::optional<std::vector<AddressRange>> remapped_by(const process::Registers& call, uint64_t result) {
  const auto argument = [&](size_t index) { return call.syscall_argument(index); };
  std::vector<AddressRange> ranges;
  const auto add = [&](uint64_t start, uint64_t size) {
    const AddressRange pages{{align_down(start, page_size())}, {align_up(start + size, page_size())}};
    if (pages.begin < pages.end) ranges.push_back(pages);
  };
  const bool failed = process::is_failure(result);
  switch (call.syscall_number()) {
    case SYS_madvise:
    case SYS_process_madvise: break;
    case SYS_mmap:
      if (!failed || (argument(3) & MAP_FIXED) != 0) add(failed ? argument(0) : result, argument(1));
      break;
    case SYS_mremap:
      add(argument(0), argument(1));
      if (!failed || (argument(3) & MREMAP_FIXED) != 0) add(failed ? argument(4) : result, argument(2));
      break;
    case SYS_mprotect:
    case SYS_pkey_mprotect:
      if ((argument(2) & PROT_GROWSDOWN) != 0) return std::nullopt;
      [[fallthrough]];
    case SYS_munmap: add(argument(0), argument(1)); break;
    // The pages on both sides of the new break belong to the mappings that have grown or shrunk.
    case SYS_brk: add(result - page_size(), 2 * page_size()); break;
    default: return std::nullopt;
  }
  return ranges;
}

std::optional<std::vector<process::MapEntry>> read_maps_in(Tid tid, const AddressRange& range) {
  const Fd maps(::open(fmt::format("/proc/{}/maps", tid).c_str(), O_RDONLY | O_CLOEXEC));
  if (!maps) {
    process::check_proc_error(tid, "maps", errno);
    return std::nullopt;
  }
  std::optional<Mappings> found = query_mappings(maps, range);
  return found ? std::move(found) : scan_mappings(maps, range);
}

}  // namespace tally::pmu
