#include "pmu/translate/cache/cache_folder.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>

#include "core/error.h"
#include "core/files.h"
#include "core/log.h"

namespace tally::pmu::translate {
namespace {

// A file is a checksum, seeded with the key, and then each array after its size in bytes. All are aligned to words.
constexpr size_t word_size = sizeof(uint64_t);
constexpr uint64_t disk_block = 4096;

std::optional<std::vector<Bytes>> sound_parts(Bytes file, uint64_t key) {
  if (file.size() <= word_size || file.size() % word_size != 0) return std::nullopt;
  std::vector<Bytes> parts;
  uint64_t checksum = key;
  for (Bytes rest = file.subspan(word_size); !rest.empty();) {
    const uint64_t size = *reinterpret_cast<const uint64_t*>(rest.data());
    if (size > rest.size() - word_size) return std::nullopt;
    checksum = hash_bytes(parts.emplace_back(rest.subspan(word_size, size)), checksum);
    rest = rest.subspan(word_size + align_up(size, word_size));
  }
  if (checksum != *reinterpret_cast<const uint64_t*>(file.data())) return std::nullopt;
  return parts;
}

}  // namespace

uint64_t hash_bytes(Bytes bytes, uint64_t seed) { return ::XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed); }

CacheFolder::CacheFolder() {
  if (const auto cache = cache_directory()) directory_ = *cache + "/translations";
}

std::optional<Entry> CacheFolder::load(uint64_t key) const {
  const Fd file(directory_.empty() ? -1 : ::open(path_of(key).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != ::geteuid() ||
      (status.st_mode & (S_IWGRP | S_IWOTH)) != 0 || static_cast<uint64_t>(status.st_size) > largest_entry) {
    return std::nullopt;
  }
  Entry entry;
  try {
    entry.file_ = Mapping(status.st_size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file.get(), 0, path_of(key));
  } catch (const Error& error) {
    explain("not using the cache: {}", error.what());
    return std::nullopt;
  }
  std::optional<std::vector<Bytes>> parts = sound_parts(entry.file_.bytes(), key);
  if (!parts) {
    explain("ignoring {}, which is damaged", path_of(key));
    return std::nullopt;
  }
  entry.parts_ = std::move(*parts);
  ::futimens(file.get(), nullptr);
  return entry;
}

void CacheFolder::store(uint64_t key, const NewEntry& entry) {
  static constexpr std::array<char, word_size> padding{};
  std::deque<uint64_t> words;
  const auto word = [&](uint64_t value) { return as_text(bytes_in<uint64_t>({&words.emplace_back(value), 1})); };
  std::vector<std::string_view> pieces = {word(key)};
  uint64_t size = word_size;
  for (const Bytes part : entry.parts()) {
    words.front() = hash_bytes(part, words.front());
    pieces.insert(pieces.end(), {word(part.size()), as_text(part), {padding.data(), -part.size() % word_size}});
    size += word_size + align_up(part.size(), word_size);
  }
  if (directory_.empty() || size > largest_entry) return;
  try {
    make_directories(directory_);
    write_file(path_of(key), pieces, 0600);
    stored_ += size;
  } catch (const Error& error) {
    explain("not caching translations: {}", error.what());
  }
  // One run may be a long build.
  if (stored_ > size_limit / 8) trim();
}

// Drops the entries least recently used until the cache is within its limit.
void CacheFolder::trim() {
  if (std::exchange(stored_, 0) == 0) return;
  struct File {
    time_t used;
    uint64_t size;
    std::string path;
  };
  std::vector<File> files;
  for (const std::string& name : list_directory(directory_)) {
    struct stat status{};
    std::string path = directory_ + "/" + name;
    if (::lstat(path.c_str(), &status) == 0)
      files.push_back({status.st_mtime, align_up(status.st_size, disk_block), std::move(path)});
  }
  std::ranges::sort(files, std::greater{}, &File::used);
  uint64_t total = 0;
  for (const File& file : files) {
    total += file.size;
    if (total > size_limit) ::unlink(file.path.c_str());
  }
}

}  // namespace tally::pmu::translate
