// The files of the persistent cache. Each holds some arrays under one checksum. Every failure here is passed over,
// since a run can do without.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/mapping.h"

namespace tally::pmu::translate {

uint64_t hash_bytes(Bytes bytes, uint64_t seed);

template <typename T>
Bytes bytes_in(std::span<const T> items) {
  static_assert(std::has_unique_object_representations_v<T>);
  return {reinterpret_cast<const uint8_t*>(items.data()), items.size_bytes()};
}

// The arrays that are to be stored.
class NewEntry {
 public:
  // `items` must outlive this.
  template <typename T>
  void borrow(std::span<const T> items) {
    parts_.push_back(bytes_in(items));
  }
  template <typename T>
  void copy(std::span<const T> items) {
    const Bytes bytes = bytes_in(items);
    parts_.emplace_back(copies_.emplace_back(bytes.begin(), bytes.end()));
  }
  std::span<const Bytes> parts() const { return parts_; }

 private:
  std::vector<Bytes> parts_;
  std::deque<std::vector<uint8_t>> copies_;
};

// The same arrays, to be taken in the same order.
class Entry {
 public:
  template <typename T>
  std::span<const T> take() {
    const Bytes part = parts_.at(next_++);
    return {reinterpret_cast<const T*>(part.data()), part.size() / sizeof(T)};
  }

 private:
  friend class CacheFolder;

  Mapping file_;
  std::vector<Bytes> parts_;
  size_t next_ = 0;
};

class CacheFolder {
 public:
  static constexpr uint64_t size_limit = 512 << 20;
  static constexpr uint64_t largest_entry = size_limit / 2;

  CacheFolder();
  CacheFolder(const CacheFolder&) = delete;
  CacheFolder& operator=(const CacheFolder&) = delete;
  ~CacheFolder() { trim(); }

  // Nothing unless the entry is sound, and only this user could have written it.
  std::optional<Entry> load(uint64_t key) const;
  // Replaces the entry in one step, so that other runs read the old one or the new.
  void store(uint64_t key, const NewEntry& entry);

 private:
  std::string path_of(uint64_t key) const { return fmt::format("{}/{:016x}", directory_, key); }
  void trim();

  std::string directory_;  // empty if the user has none
  uint64_t stored_ = 0;    // bytes, since the last trim()
};

}  // namespace tally::pmu::translate
