#pragma once

#include <cstring>
#include <type_traits>

#include "core/types.h"

namespace tally {

// Reads bytes that come from outside: files, ring buffers, other processes. Reading past the end throws an Error
// that names `subject`, which must outlive the cursor. Values are in the host's byte order.
class Cursor {
 public:
  Cursor(Bytes bytes, std::string_view subject) : bytes_(bytes), subject_(subject) {}

  size_t position() const { return position_; }
  size_t remaining() const { return bytes_.size() - position_; }
  bool at_end() const { return remaining() == 0; }

  Bytes take(uint64_t size) {
    if (size > remaining()) fail_short(size);
    position_ += size;
    return bytes_.subspan(position_ - size, size);
  }
  void skip(uint64_t size) { take(size); }
  void seek(uint64_t position) {
    position_ = 0;
    skip(position);
  }
  // A cursor over the next `size` bytes, which this one skips.
  Cursor split(uint64_t size) { return {take(size), subject_}; }

  template <typename T>
    requires std::is_trivially_copyable_v<T>
  T read() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }
  uint64_t read_uleb128();
  int64_t read_sleb128();
  // Up to a NUL, which is consumed.
  std::string_view read_c_string();

 private:
  [[noreturn]] void fail_short(uint64_t wanted) const;
  // Returns the bits, and sets `width` to how many the encoding held.
  uint64_t read_leb128(unsigned& width);

  Bytes bytes_;
  std::string_view subject_;
  size_t position_ = 0;
};

}  // namespace tally
