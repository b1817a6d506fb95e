#include "replay/pin/pinned_paths.h"

#include <dirent.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <filesystem>

#include "core/files.h"
#include "core/process/descriptors.h"
#include "core/text.h"
#include "pmu/translate/code/thread_area.h"
#include "replay/pin/pinned_memory.h"
#include "replay/pin/proc_text.h"
#include "replay/pin/virtual_machine.h"

namespace tally::replay {
namespace {

// The kernel writes a link here, since the real one may not fit where the visible one does.
Address link_buffer(GuestThread& thread) {
  return thread.area().stash_address() + (pmu::translate::ThreadArea::stash_size - PATH_MAX);
}

std::optional<size_t> link_argument(const Call& call) {
  const auto& arguments = call.row().arguments;
  const auto* found = std::ranges::find(arguments, Content::link, &Argument::content);
  if (found == arguments.end() || call.integer(found->count) <= 0) return std::nullopt;
  return found - arguments.begin();
}

bool is_path_argument(const Call& call, size_t index) {
  const Role role = call.row().arguments[index].role;
  const bool is_link_target = index == 0 && (call.number == SYS_symlink || call.number == SYS_symlinkat);
  return call[index] != 0 && (role == Role::path || role == Role::changed_path || is_link_target);
}

}  // namespace

PinnedPaths::PinnedPaths(const CheckoutPaths& checkout, const VirtualIds& ids, const std::vector<std::string>& unlisted)
    : checkout_(checkout), ids_(ids) {
  std::error_code ignored;
  for (const std::string& path : unlisted) {
    unlisted_.push_back(std::filesystem::weakly_canonical(std::filesystem::absolute(path), ignored));
  }
}

// A perf map is named by a process id. Under the pinned one all runs, of all users, would share a file.
std::string PinnedPaths::real(const std::string& path) const {
  constexpr std::string_view start = "/tmp/perf-";
  constexpr std::string_view end = ".map";
  if (!path.starts_with(start) || !path.ends_with(end)) return checkout_.real(path);
  const auto id = parse_unsigned(path.substr(start.size(), path.size() - start.size() - end.size()), 10);
  return id && *id <= INT_MAX ? fmt::format("{}{}{}", start, ids_.real(static_cast<int>(*id)), end) : path;
}

std::optional<int64_t> PinnedPaths::on_entry(GuestThread& thread, Call& call) const {
  std::string paths;
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    if (!is_path_argument(call, i)) continue;
    const std::string path = thread.task().memory().read_string(call.pointer(i), PATH_MAX);
    if (VirtualMachine::lacks_file(path)) return -ENOENT;
    const std::string real_path = real(path);
    if (real_path == path || path.size() >= PATH_MAX) continue;
    call.arguments[i] = thread.area().stash_address().value + paths.size();
    paths.append(real_path).push_back('\0');
  }
  if (!paths.empty()) thread.area().stash(as_bytes(paths));
  if (checkout_.is_active() && (call.number == SYS_bind || call.number == SYS_connect))
    translate_socket_address(thread, call);
  if (const std::optional<size_t> index = link_argument(call)) {
    call.arguments[call.row().arguments[*index].count] = PATH_MAX;
    call.arguments[*index] = link_buffer(thread).value;
  }
  return std::nullopt;
}

void PinnedPaths::translate_socket_address(GuestThread& thread, Call& call) const {
  constexpr size_t path_at = offsetof(sockaddr_un, sun_path);
  const process::Memory& memory = thread.task().memory();
  const auto size = static_cast<uint32_t>(call[2]);
  if (size <= path_at || size > sizeof(sockaddr_un) || memory.read_value<sa_family_t>(call.pointer(1)) != AF_UNIX)
    return;
  const std::string path = memory.read_string(call.pointer(1) + path_at, size - path_at);
  const std::string real_path = checkout_.real(path);
  if (real_path == path) return;
  const std::string address = read_range(memory, {call.pointer(1), call.pointer(1) + path_at}) + real_path;
  call.arguments[1] = thread.area().stash(as_bytes(address)).value;
  call.arguments[2] = address.size();
}

int64_t PinnedPaths::on_exit(GuestThread& thread, const Call& call, int64_t result) const {
  if (result <= 0) return result;
  if (call.number == SYS_getdents64 && checkout_.is_active()) return sort_listing(thread.task(), call, result);
  const std::optional<size_t> index = link_argument(call);
  return index ? deliver_link(thread, call, *index, result) : result;
}

int64_t PinnedPaths::deliver_link(GuestThread& thread, const Call& call, size_t index, int64_t size) const {
  const process::Memory& memory = thread.task().memory();
  const bool is_cwd = call.number == SYS_getcwd;
  std::string link = checkout_.visible(memory.read_string(link_buffer(thread), size));
  // The relative links that hold ids are /proc/self and /proc/thread-self.
  const std::optional<uint64_t> path = call.find(Role::path);
  if (link.starts_with('/') ? link.starts_with("/proc/")
                            : path && memory.read_string({*path}, PATH_MAX).ends_with("self")) {
    link = map_ids_in_path(link, "/proc", [&](int id) { return ids_.visible(id); });
  }
  if (is_cwd) link.push_back('\0');
  const size_t capacity = call.integer(call.row().arguments[index].count);
  if (is_cwd && link.size() > capacity) return -ERANGE;
  link.resize(std::min(link.size(), capacity));
  return memory.write(call.pointer(index), as_bytes(link)) ? std::ssize(link) : -EFAULT;
}

// Each file system has an order of its own, and so has each copy of a folder. One call gives some thousand names.
int64_t PinnedPaths::sort_listing(process::Task& task, const Call& call, int64_t size) const {
  constexpr size_t name_at = offsetof(dirent64, d_name);
  const std::string folder = link_target(process::descriptor_path(task.tid(), call.integer(0)));
  if (folder == "/proc" || folder.starts_with("/proc/")) return size;
  const std::string listing = read_range(task.memory(), {call.pointer(1), call.pointer(1) + size});
  std::multimap<std::string_view, std::string_view> records;
  for (std::string_view rest = listing; rest.size() > name_at;) {
    dirent64 entry{};
    std::memcpy(&entry, rest.data(), name_at);
    const std::string_view record = rest.substr(0, std::max<size_t>(entry.d_reclen, name_at));
    rest.remove_prefix(record.size());
    records.emplace(record.substr(name_at, record.find('\0', name_at) - name_at), record);
  }
  for (const std::string& path : unlisted_) {
    // An empty result would end the listing.
    if (records.size() > 1 && path == fmt::format("{}/{}", folder, base_name(path))) records.erase(base_name(path));
  }
  std::string sorted;
  for (const auto& [name, record] : records) sorted += record;
  overwrite(task.memory(), call.pointer(1), as_bytes(sorted));
  return std::ssize(sorted);
}

}  // namespace tally::replay
