#include "replay/record/mapped_files.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>

#include "core/error.h"
#include "core/files.h"
#include "replay/guest/descriptors.h"
#include "replay/guest/sparse_files.h"
#include "replay/log/wire.h"

namespace tally::replay {
namespace {

constexpr size_t most_open_files = 512;

struct stat status_of(const Fd& descriptor, const std::string& path) {
  struct stat status{};
  check_os(::fstat(descriptor.get(), &status), "read {}", path);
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

void for_each_chunk(const Fd& descriptor, AddressRange part, const std::string& path, const auto& use) {
  for_each_data_piece(descriptor, part.begin.value, part.end.value, wire::chunk_size,
                      [&](uint64_t at, uint64_t size) { use(at, read_part(descriptor, at, size, path)); });
}

AddressRange content_of(const struct stat& file) { return {{0}, {static_cast<uint64_t>(file.st_size)}}; }

// Half the programs on a machine share the C library's caches, and nobody writes to those.
bool is_installed(std::string_view path) {
  constexpr std::array<std::string_view, 6> folders = {"/usr/", "/lib", "/etc/", "/opt/", "/nix/store/", "/var/cache/"};
  return std::ranges::any_of(folders, [&](std::string_view folder) { return path.starts_with(folder); });
}

}  // namespace

MappedFiles::Version MappedFiles::open_version(const std::string& link) {
  Version version{.descriptor = open_file(link, O_RDONLY)};
  version.path = link_target(process::descriptor_path(Tid{::gettid()}, version.descriptor.get()));
  version.status = status_of(version.descriptor, version.path);
  version.identity = wire::identity_of(version.status);
  return version;
}

void MappedFiles::copy_content(Version& version, bool is_followed) {
  // A file that has only just changed could change again and keep its times, so a replay must not trust those.
  const bool settled = !is_followed && version.status.st_ctim.tv_sec + 1 < ::time(nullptr);
  const AddressRange content = content_of(version.status);
  version.id = log_.add_file({version.path, content.size(), settled ? version.identity : "", is_followed});
  if (!settled && !is_followed) version.checksum = 0;
  for_each_chunk(version.descriptor, content, version.path, [&](uint64_t offset, const std::string& bytes) {
    if (version.checksum) version.checksum = trace::checksum_of(bytes, *version.checksum);
    log_.add_chunk(version.id, offset, bytes);
  });
}

FileId MappedFiles::store(const std::string& link, bool mapped_shared) {
  Version now = open_version(link);
  Version& version = versions_[{now.status.st_dev, now.status.st_ino}];
  if (version.identity == now.identity) return version.id;

  if (version.id != FileId::none) replaced_.insert(version.path);
  version = std::move(now);
  // Stores to a mapping do not always change the file's times.
  if (mapped_shared) version.checksum = 0;
  copy_content(version, false);
  if (versions_.size() > most_open_files) version.descriptor.reset();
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
  for_each_chunk(version.descriptor, content_of(now), version.path, [&](uint64_t /*offset*/, const std::string& bytes) {
    checksum = trace::checksum_of(bytes, checksum);
  });
  return checksum == version.checksum;
}

std::set<std::string> MappedFiles::doubtful_files() const {
  std::set<std::string> paths = replaced_;
  for (const auto& [inode, version] : followed_) paths.insert(version.path);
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
    throw Error(
        fmt::format("cannot record: the program maps {}, whose memory it shares with a device", link_target(link)),
        "have the program do without that device, as by rendering in software");
  }
  const bool mapped_shared = (call[3] & MAP_TYPE) != MAP_PRIVATE;
  const bool is_shared =
      mapped_shared && (process::is_open_for_writing(task.tid(), call.integer(4)) || !is_installed(link_target(link)));
  if (is_shared || followed_.contains({file->st_dev, file->st_ino})) {
    event.shares_memory = mapped_shared;
    return share(task, link, *file, event);
  }
  event.file = store(link, mapped_shared);
}

void MappedFiles::follow_if_mapped(const std::string& link, const Inode& inode) {
  auto stored = versions_.extract(inode);
  if (!stored) return;
  if (followed_.contains(inode) || !is_mapped(stored.mapped())) {
    replaced_.insert(stored.mapped().path);
    return;
  }
  if (!stored.mapped().descriptor) stored.mapped().descriptor = open_file(link, O_RDONLY);
  followed_.insert(std::move(stored));
}

void MappedFiles::share(process::Task& task, const std::string& link, const struct stat& file, RecordedEvent& event) {
  const Inode inode{file.st_dev, file.st_ino};
  follow_if_mapped(link, inode);
  if (!followed_.contains(inode)) copy_content(followed_[inode] = open_version(link), true);
  Version& version = followed_.at(inode);
  event.file = version.id;
  if (version.identity != wire::identity_of(file)) update(version, whole_file, event);

  if (!event.shares_memory || std::exchange(version.is_watched, true)) return;
  // A layered file system gives another device and inode here than stat does.
  const std::vector<process::MapEntry> maps = process::read_maps(task.tid());
  if (const process::MapEntry* entry = process::entry_at(maps, {static_cast<uint64_t>(event.result)})) {
    outsiders_.watch(SharedObject::behind(*entry, task.tid()));
  }
  // A file with no name is seldom an outsider's, and some programs make hundreds.
  outsiders_.check(file.st_nlink != 0);
}

void MappedFiles::update(Version& version, AddressRange part, RecordedEvent& event) {
  const struct stat status = status_of(version.descriptor, version.path);
  const uint64_t size = content_of(status).size();
  version.identity = wire::identity_of(status);
  part = {{std::min(part.begin.value, size)}, {std::min(part.end.value, size)}};
  // What lies between one update and the next is a hole.
  const auto end_hole_at = [&](uint64_t offset) {
    FileUpdate& last = event.updates.back();
    last.zeros = offset - last.offset - last.bytes.size();
  };
  event.updates.push_back({version.id, size, part.begin.value});
  for_each_chunk(version.descriptor, part, version.path, [&](uint64_t offset, std::string bytes) {
    if (offset == event.updates.back().offset) {
      event.updates.pop_back();
    } else {
      end_hole_at(offset);
    }
    event.updates.push_back({version.id, size, offset, std::move(bytes)});
  });
  end_hole_at(part.end.value);
}

void MappedFiles::on_change(const std::string& link, const struct stat& file, const std::function<AddressRange()>& part,
                            RecordedEvent& event) {
  const Inode inode{file.st_dev, file.st_ino};
  follow_if_mapped(link, inode);
  if (const auto found = followed_.find(inode); found != followed_.end()) update(found->second, part(), event);
}

bool MappedFiles::is_mapped(const Version& version) const {
  const auto is_of_it = [&](const process::MapEntry& entry) {
    return entry.inode == version.status.st_ino || (entry.path == version.path && !entry.deleted);
  };
  return std::ranges::any_of(
      processes_, [&](Pid pid) { return std::ranges::any_of(process::read_maps(main_thread(pid)), is_of_it); });
}

}  // namespace tally::replay
