#include "pmu/translate/hint_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "core/error.h"
#include "core/files.h"
#include "core/log.h"

namespace tally::pmu::translate {
namespace {

// An entry is a checksum, seeded with the key, and then a word for each request.
constexpr size_t word_size = sizeof(uint64_t);
constexpr size_t most_requests = 1 << 19;
constexpr uint64_t disk_block = 4096;

uint64_t pack(const Request& request) {
  return uint64_t{request.source} | uint64_t{static_cast<uint8_t>(request.way)} << 32 | uint64_t{request.need} << 40;
}

std::optional<Request> unpack(uint64_t word) {
  const Request request{static_cast<uint32_t>(word), static_cast<Way>(word >> 32),
                        static_cast<Request::Need>(word >> 40)};
  const Request::Need most = request.way == Way::function_return ? Request::entry : Request::pad;
  if (request.way > Way::function_return || request.need > most) return std::nullopt;
  return request;
}

}  // namespace

HintCache::HintCache() {
  if (const auto cache = cache_directory()) directory_ = *cache + "/translations";
}

uint64_t HintCache::hash(Bytes bytes, uint64_t seed) {
  constexpr uint64_t odd_multiplier = 0x9e3779b97f4a7c15;
  return std::hash<std::string_view>{}(as_text(bytes)) + seed * odd_multiplier;
}

std::vector<Request> HintCache::load(uint64_t key) const {
  const Fd file(directory_.empty() ? -1 : ::open(path_of(key).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0 || status.st_uid != ::geteuid()) return {};
  std::vector<uint8_t> entry(std::min<size_t>(status.st_size, (most_requests + 1) * word_size));
  const bool whole = entry.size() >= word_size && ::read(file.get(), entry.data(), entry.size()) == status.st_size;
  if (!whole || translate::load<uint64_t>(entry.data()) != hash(Bytes(entry).subspan(word_size), key)) {
    explain("ignoring {}, which is damaged", path_of(key));
    return {};
  }
  ::futimens(file.get(), nullptr);
  std::vector<Request> requests;
  for (size_t at = word_size; at + word_size <= entry.size(); at += word_size) {
    if (const auto request = unpack(translate::load<uint64_t>(&entry[at]))) requests.push_back(*request);
  }
  return requests;
}

void HintCache::store(uint64_t key, std::span<const Request> requests) {
  if (directory_.empty()) return;
  try {
    std::vector<uint64_t> words(1);
    for (const Request& request : requests.first(std::min(requests.size(), most_requests)))
      words.push_back(pack(request));
    const Bytes entry{reinterpret_cast<const uint8_t*>(words.data()), words.size() * word_size};
    words.front() = hash(entry.subspan(word_size), key);
    make_directories(directory_);
    write_file(path_of(key), as_text(entry), 0600);
    stored_ = true;
  } catch (const Error& error) {
    explain("not caching translations: {}", error.what());
  }
}

HintCache::~HintCache() {
  if (!stored_) return;
  struct Entry {
    time_t used;
    uint64_t size;
    std::string path;
  };
  std::vector<Entry> entries;
  for (const std::string& name : list_directory(directory_)) {
    struct stat status{};
    std::string path = directory_ + "/" + name;
    if (::lstat(path.c_str(), &status) == 0)
      entries.push_back({status.st_mtime, align_up(status.st_size, disk_block), std::move(path)});
  }
  std::ranges::sort(entries, std::greater{}, &Entry::used);
  uint64_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.size;
    if (total > size_limit) ::unlink(entry.path.c_str());
  }
}

}  // namespace tally::pmu::translate
