#include "replay/record/mapped_files.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>

#include "core/clock.h"
#include "core/error.h"
#include "core/files.h"
#include "core/text.h"
#include "replay/guest/descriptors.h"
#include "replay/guest/time.h"
#include "replay/log/wire.h"

namespace tally::replay {
namespace {

constexpr uint64_t sharing_check_period = 200 * one_millisecond;
constexpr size_t most_open_files = 512;

struct stat status_of(const Fd& descriptor, const std::string& path) {
  struct stat status{};
  check_os(::fstat(descriptor.get(), &status), "read {}", path);
  if (static_cast<uint64_t>(status.st_size) > wire::file_size_limit) {
    throw Error(fmt::format("cannot record: the program maps {}, which is larger than 4 GiB", path),
                "have it read the file instead");
  }
  return status;
}

std::string read_part(const Fd& descriptor, uint64_t offset, uint64_t size, const std::string& path) {
  std::string bytes(size, '\0');
  for (uint64_t done = 0; done < size;) {
    const ssize_t got = retry_interrupted(
        [&] { return ::pread(descriptor.get(), bytes.data() + done, size - done, static_cast<off_t>(offset + done)); });
    if (check_os(got, "read {}", path) == 0) break;
    done += got;
  }
  return bytes;
}

void for_each_chunk(const Fd& descriptor, uint64_t size, const std::string& path, const auto& use) {
  for (uint64_t at = 0; at < size; at += wire::chunk_size) {
    use(at, read_part(descriptor, at, std::min(wire::chunk_size, size - at), path));
  }
}

// Half the programs on a machine share the C library's caches, and nobody writes to those.
bool is_installed(std::string_view path) {
  constexpr std::array<std::string_view, 6> folders = {"/usr/", "/lib", "/etc/", "/opt/", "/nix/store/", "/var/cache/"};
  return std::ranges::any_of(folders, [&](std::string_view folder) { return path.starts_with(folder); });
}

}  // namespace

FileId MappedFiles::store(const std::string& link, bool mapped_shared) {
  Fd descriptor = open_file(link, O_RDONLY);
  const std::string path = link_target(process::descriptor_path(Tid{::gettid()}, descriptor.get()));
  const struct stat status = status_of(descriptor, path);
  const auto size = static_cast<uint64_t>(status.st_size);
  Version& version = versions_[{status.st_dev, status.st_ino}];
  if (version.identity == wire::identity_of(status)) return version.id;

  if (version.id != FileId::none) replaced_.insert(version.path);
  version = {.identity = wire::identity_of(status), .path = path, .status = status};
  // A file that has only just changed could change again and keep its times, so a replay must not trust those.
  const bool settled = status.st_ctim.tv_sec + 1 < ::time(nullptr);
  version.id = log_.add_file({path, size, settled ? version.identity : ""});
  // Nor do stores to a mapping always change them.
  if (!settled || mapped_shared) version.checksum = 0;
  for_each_chunk(descriptor, size, path, [&](uint64_t offset, const std::string& bytes) {
    if (version.checksum) version.checksum = trace::checksum_of(bytes, *version.checksum);
    log_.add_chunk(version.id, offset, bytes);
  });
  if (versions_.size() <= most_open_files) version.descriptor = std::move(descriptor);
  return version.id;
}

bool MappedFiles::is_unchanged(const Version& version) {
  struct stat now{};
  if (::fstat(version.descriptor.get(), &now) != 0 || now.st_size != version.status.st_size ||
      now.st_mtim.tv_sec != version.status.st_mtim.tv_sec || now.st_mtim.tv_nsec != version.status.st_mtim.tv_nsec) {
    return false;
  }
  if (!version.checksum) return true;
  uint32_t checksum = 0;
  for_each_chunk(version.descriptor, now.st_size, version.path, [&](uint64_t /*offset*/, const std::string& bytes) {
    checksum = trace::checksum_of(bytes, checksum);
  });
  return checksum == version.checksum;
}

std::set<std::string> MappedFiles::doubtful_files() const {
  std::set<std::string> paths = replaced_;
  for (const auto& [inode, shared] : shared_) paths.insert(shared.version.path);
  for (const auto& [inode, version] : versions_) {
    if (!is_unchanged(version)) paths.insert(version.path);
  }
  return paths;
}

void MappedFiles::on_mmap(process::Task& task, const Call& call, RecordedEvent& event) {
  if ((call[3] & MAP_ANONYMOUS) != 0) return;
  const std::string link = process::descriptor_path(task.tid(), call.integer(4));
  const std::optional<struct stat> file = process::descriptor_status(task.tid(), call.integer(4));
  if (!file || is_memory_device(*file)) return;
  if (!S_ISREG(file->st_mode)) {
    throw Error(fmt::format("cannot record: the program maps {}, whose memory it shares with a device or the kernel",
                            link_target(link)),
                "turn that off in the program");
  }
  const bool mapped_shared = (call[3] & MAP_TYPE) != MAP_PRIVATE;
  const bool is_shared =
      mapped_shared && (process::is_open_for_writing(task.tid(), call.integer(4)) || !is_installed(link_target(link)));
  event.file = is_shared || shared_.contains({file->st_dev, file->st_ino}) ? share(task, link, *file, event)
                                                                           : store(link, mapped_shared);
}

FileId MappedFiles::share(process::Task& task, const std::string& link, const struct stat& file, RecordedEvent& event) {
  const auto [place, is_new] = shared_.try_emplace({file.st_dev, file.st_ino});
  SharedFile& shared = place->second;
  if (is_new) {
    shared.version.descriptor = open_file(link, O_RDONLY);
    shared.version.path = link_target(link);
    shared.version.id = log_.add_file({.path = shared.version.path, .shared = true});
    for (const process::MapEntry& entry : process::read_maps(task.tid())) {
      if (entry.range.contains({static_cast<uint64_t>(event.result)})) shared.in_maps = {entry.device, entry.inode};
    }
  }
  check_sharing(is_new);
  if (shared.version.identity != wire::identity_of(file)) update(shared, std::nullopt, event);
  return shared.version.id;
}

void MappedFiles::update(SharedFile& shared, std::optional<AddressRange> part, RecordedEvent& event) {
  const struct stat status = status_of(shared.version.descriptor, shared.version.path);
  const auto size = static_cast<uint64_t>(status.st_size);
  const AddressRange range = part.value_or(AddressRange{{0}, {size}});
  shared.version.identity = wire::identity_of(status);
  event.updates.push_back({shared.version.id, size, range.begin.value,
                           read_part(shared.version.descriptor, range.begin.value, range.size(), shared.version.path)});
}

void MappedFiles::on_change(const struct stat& file, std::optional<AddressRange> part, RecordedEvent& event) {
  const Inode inode{file.st_dev, file.st_ino};
  if (const auto version = versions_.extract(inode)) {
    check_not_mapped(version.mapped());
    replaced_.insert(version.mapped().path);
  }
  if (const auto shared = shared_.find(inode); shared != shared_.end()) update(shared->second, part, event);
}

// Whether a private mapping shows a later change to its file depends on which pages have been written.
void MappedFiles::check_not_mapped(const Version& version) const {
  for (const Pid pid : processes_) {
    for (const process::MapEntry& entry : process::read_maps(main_thread(pid))) {
      if (entry.path != version.path || entry.deleted) continue;
      throw Error(
          fmt::format("cannot record: the program changes {} while it has that file mapped privately", entry.path),
          "have it unmap the file first, or map it shared");
    }
  }
}

void MappedFiles::check_sharing(bool now) {
  if (shared_.empty() || (!now && monotonic_now() < next_check_)) return;
  for (const std::string& name : list_directory("/proc")) {
    const Pid pid{static_cast<int>(parse_unsigned(name, 10).value_or(0))};
    if (raw(pid) == 0 || raw(pid) == ::getpid() || processes_.contains(pid)) continue;
    for (const process::MapEntry& entry : process::read_maps(main_thread(pid))) {
      const auto is_it = [&](const auto& file) { return file.second.in_maps == Inode{entry.device, entry.inode}; };
      if (!entry.shared || std::ranges::none_of(shared_, is_it)) continue;
      throw Error(
          fmt::format("cannot record: the program shares the memory of {} with process {}, which is outside the "
                      "recording",
                      entry.path, pid),
          "end that process, or start both under one recorded command");
    }
  }
  next_check_ = monotonic_now() + sharing_check_period;
}

}  // namespace tally::replay
