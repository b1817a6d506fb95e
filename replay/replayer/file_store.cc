#include "replay/replayer/file_store.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "core/error.h"
#include "core/files.h"
#include "replay/guest/sparse_files.h"
#include "replay/log/wire.h"

namespace tally::replay {
namespace {

void write_at(const Fd& file, uint64_t offset, std::string_view bytes, const std::string& path) {
  check_os(::lseek(file.get(), static_cast<off_t>(offset), SEEK_SET), "write {}", path);
  write_all(file.get(), bytes, path);
}

void resize_file(const Fd& file, uint64_t size, const std::string& path) {
  check_os(::ftruncate(file.get(), static_cast<off_t>(size)), "write {}", path);
}

// Unlike cutting the file short and growing it again, this leaves alone the pages that private mappings have copied.
void clear_part(const Fd& file, uint64_t begin, uint64_t end, const std::string& path) {
  for_each_data_piece(file, begin, end, wire::chunk_size,
                      [&](uint64_t at, uint64_t size) { write_at(file, at, std::string(size, '\0'), path); });
}

// Code cannot be mapped from a file system that is mounted noexec, as /tmp often is.
std::string make_private_folder() {
  std::string parent = temporary_directory();
  struct statvfs file_system{};
  if (::statvfs(parent.c_str(), &file_system) == 0 && (file_system.f_flag & ST_NOEXEC) != 0 && cache_directory()) {
    make_directories(parent = *cache_directory());
  }
  std::string path = parent + "/tally-replay-XXXXXX";
  if (::mkdtemp(path.data()) == nullptr) {
    throw os_error(errno, fmt::format("create a folder in {}", parent), "set TMPDIR to a folder that you can write to");
  }
  // As /proc/PID/maps will spell it.
  return std::filesystem::canonical(path);
}

std::string_view without_deletion_mark(std::string_view path) {
  constexpr std::string_view deleted = " (deleted)";
  if (path.ends_with(deleted)) path.remove_suffix(deleted.size());
  return path.substr(0, path.find('\0'));
}

// The recording chooses the name, so it must not be able to choose the folder.
std::string_view name_for_copy(std::string_view path) {
  const std::string_view name = base_name(without_deletion_mark(path));
  return name.empty() || name == "." || name == ".." ? "file" : name;
}

}  // namespace

// A closed pipe, as in `tally replay FILE | head`, must not end Tally before it has removed the copies.
FileStore::FileStore(Recording& recording) : recording_(recording), previous_sigpipe_(std::signal(SIGPIPE, SIG_IGN)) {}

FileStore::~FileStore() {
  std::error_code ignored;
  if (!folder_.empty()) std::filesystem::remove_all(folder_, ignored);
  std::signal(SIGPIPE, previous_sigpipe_);
}

FileStore::Place& FileStore::place_of(FileId id) {
  if (const auto known = places_.find(id); known != places_.end()) return known->second;
  const StoredFile& file = describe(id);
  if (folder_.empty()) folder_ = make_private_folder();
  const std::string folder = fmt::format("{}/{}", folder_, static_cast<uint32_t>(id));
  make_directories(folder);

  Place place{fmt::format("{}/{}", folder, name_for_copy(file.path))};
  Fd copy = open_file(place.path, O_RDWR | O_CREAT | O_EXCL, 0600);
  unpack(id, copy, place.path);
  if (file.shared) place.shared = std::move(copy);
  place.name = std::make_unique<pmu::FileCopyName>(place.path, std::string(without_deletion_mark(file.path)));
  return places_[id] = std::move(place);
}

void FileStore::unpack(FileId id, const Fd& copy, const std::string& path) {
  resize_file(copy, describe(id).size, path);
  recording_.read_file(id, [&](uint64_t offset, Bytes part) { write_at(copy, offset, as_text(part), path); });
}

void FileStore::share(FileId id) {
  Place& place = place_of(id);
  if (!place.shared) place.shared = open_file(place.path, O_RDWR);
}

const std::string& FileStore::path_of(FileId id) { return place_of(id).path; }

void FileStore::apply(const FileUpdate& update) {
  share(update.file);
  const Place& place = place_of(update.file);
  if (std::max({update.size, update.offset, update.zeros}) > wire::file_size_limit) {
    recording_.fail_invalid("a change to a file is out of range");
  }
  write_at(place.shared, update.offset, update.bytes, place.path);
  const uint64_t end = update.offset + update.bytes.size();
  clear_part(place.shared, end, end + update.zeros, place.path);
  resize_file(place.shared, update.size, place.path);
}

uint64_t FileStore::shared_bytes() const {
  uint64_t total = 0;
  for (const auto& [id, place] : places_) {
    if (place.shared) total += std::max<off_t>(::lseek(place.shared.get(), 0, SEEK_END), 0);
  }
  return total;
}

FileStore::Snapshot FileStore::snapshot() const {
  Snapshot contents;
  for (const auto& [id, place] : places_) {
    if (place.shared) contents[id] = read_file(place.path);
  }
  return contents;
}

void FileStore::restore(const Snapshot& snapshot) {
  for (const auto& [id, bytes] : snapshot) apply({id, bytes.size(), 0, bytes});
  for (const auto& [id, place] : places_) {
    if (!place.shared || snapshot.contains(id)) continue;
    clear_part(place.shared, 0, wire::file_size_limit, place.path);
    unpack(id, place.shared, place.path);
  }
}

}  // namespace tally::replay
