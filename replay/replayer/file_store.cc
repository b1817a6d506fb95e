#include "replay/replayer/file_store.h"

#include <fcntl.h>

#include <algorithm>

#include "core/error.h"
#include "core/files.h"
#include "core/log.h"
#include "core/mapping.h"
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

// The recording chooses the name, so it must not be able to choose the folder.
std::string_view name_for_copy(std::string_view path) {
  constexpr std::string_view deleted = " (deleted)";
  if (path.ends_with(deleted)) path.remove_suffix(deleted.size());
  const std::string_view name = base_name(path.substr(0, path.find('\0')));
  return name.empty() || name == "." || name == ".." ? "file" : name;
}

}  // namespace

bool FileStore::is_unchanged(FileId id) {
  const StoredFile& file = describe(id);
  struct stat status{};
  if (file.shared || file.size == 0 || !file.path.starts_with('/') || ::stat(file.path.c_str(), &status) != 0 ||
      !S_ISREG(status.st_mode) || static_cast<uint64_t>(status.st_size) != file.size ||
      ::access(file.path.c_str(), R_OK) != 0) {
    return false;
  }
  if (file.identity == wire::identity_of(status)) return true;

  const Mapping original = map_file(file.path);
  const std::string_view content = as_text(original.bytes());
  bool same = content.size() == file.size;
  uint64_t compared = 0;
  recording_.read_file(id, [&](uint64_t offset, Bytes part) {
    same = same && content.find_first_not_of('\0', compared) >= offset &&
           content.substr(offset, part.size()) == as_text(part);
    compared = offset + part.size();
  });
  return same && content.find_first_not_of('\0', compared) == std::string_view::npos;
}

FileStore::Place& FileStore::place_of(FileId id) {
  if (const auto known = places_.find(id); known != places_.end()) return known->second;
  const StoredFile& file = describe(id);
  if (is_unchanged(id)) return places_[id] = {file.path};

  Place place{.folder = std::make_unique<ScratchDirectory>()};
  place.path = place.folder->file(name_for_copy(file.path));
  explain("using the recording's copy of {}", file.path);
  Fd copy = open_file(place.path, O_RDWR | O_CREAT | O_EXCL, 0600);
  resize_file(copy, file.size, place.path);
  recording_.read_file(id, [&](uint64_t offset, Bytes part) { write_at(copy, offset, as_text(part), place.path); });
  if (file.shared) place.shared = std::move(copy);
  return places_[id] = std::move(place);
}

const std::string& FileStore::path_of(FileId id) { return place_of(id).path; }

void FileStore::apply(const FileUpdate& update) {
  const Place& place = place_of(update.file);
  if (!place.shared || update.size > wire::file_size_limit || update.offset > wire::file_size_limit) {
    recording_.fail_invalid("a change to a file is out of range");
  }
  write_at(place.shared, update.offset, update.bytes, place.path);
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
}

}  // namespace tally::replay
