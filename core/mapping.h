#pragma once

#include <utility>

#include "core/types.h"

namespace tally {

size_t page_size();

// Owns a range that was mapped into this process.
class Mapping {
 public:
  Mapping() = default;
  // Takes mmap's arguments. `subject` names the thing in an error.
  Mapping(size_t size, int protection, int flags, int fd, uint64_t offset, std::string_view subject);
  Mapping(Mapping&& other) noexcept : range_(std::exchange(other.range_, {})) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(range_, other.range_);
    return *this;
  }
  ~Mapping();

  uint8_t* data() const { return range_.data(); }
  size_t size() const { return range_.size(); }
  Bytes bytes() const { return range_; }

 private:
  std::span<uint8_t> range_;
};

// Makes the pages of memory that is about to be written, which is quicker at once than by a fault for each.
void populate(Bytes memory);

// A whole file, read-only.
Mapping map_file(const std::string& path);

}  // namespace tally
