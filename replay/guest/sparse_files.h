#pragma once

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "core/fd.h"

namespace tally::replay {

// Calls use(offset, size) for the parts of a file between `begin` and `end` that are not holes, in order, and in
// pieces of at most `largest` bytes.
void for_each_data_piece(const Fd& file, uint64_t begin, uint64_t end, uint64_t largest, const auto& use) {
  while (begin < end) {
    const off_t data = ::lseek(file.get(), static_cast<off_t>(begin), SEEK_DATA);
    if (data < 0 && errno == ENXIO) return;
    // A file that cannot tell has no holes.
    const off_t hole = data < 0 ? -1 : ::lseek(file.get(), data, SEEK_HOLE);
    const uint64_t data_end = hole <= data ? end : std::min<uint64_t>(hole, end);
    for (uint64_t at = data < 0 ? begin : data; at < data_end; at += largest) use(at, std::min(largest, data_end - at));
    begin = data_end;
  }
}

}  // namespace tally::replay
