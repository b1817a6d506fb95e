#pragma once

#include <optional>
#include <string>

#include "core/fd.h"
#include "core/types.h"

namespace tally::process {

// One address space of a tracee, whatever its pages' protection. It lasts until exec, and outlives any one thread.
// Only unmapped memory and a process that has gone are expected outcomes: any other failure throws.
class Memory {
 public:
  explicit Memory(Tid tid);

  // Returns how many bytes could be read: fewer at the end of a mapping, or if the process has gone.
  size_t read(Address address, std::span<uint8_t> buffer) const;
  // False if any of it is unmapped.
  bool write(Address address, Bytes bytes) const;

  template <typename T>
  std::optional<T> read_value(Address address) const {
    T value;
    if (read(address, {reinterpret_cast<uint8_t*>(&value), sizeof value}) != sizeof value) return std::nullopt;
    return value;
  }
  template <typename T>
  bool write_value(Address address, const T& value) const {
    return write(address, {reinterpret_cast<const uint8_t*>(&value), sizeof value});
  }
  // Up to a NUL, an unreadable byte or `limit` bytes.
  std::string read_string(Address address, size_t limit) const;

 private:
  Fd file_;
};

}  // namespace tally::process
