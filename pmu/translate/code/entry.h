// An entry of the persistent cache is a list of arrays. The parts of a unit write themselves to one, and read it back.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "core/mapping.h"

namespace tally::pmu::translate {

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

}  // namespace tally::pmu::translate
