#include "replay/guest/memory.h"

#include <sys/uio.h>

#include <algorithm>
#include <climits>

namespace tally::replay {

std::string read_range(const process::Memory& memory, AddressRange range) {
  // The size can be a wild argument of the program's, so the buffer grows only as the reading succeeds.
  constexpr uint64_t largest_piece = 16 << 20;
  std::string bytes;
  while (bytes.size() < range.size()) {
    const size_t done = bytes.size();
    const size_t wanted = std::min(range.size() - done, largest_piece);
    bytes.resize(done + wanted);
    const size_t got = memory.read(range.begin + done, {reinterpret_cast<uint8_t*>(&bytes[done]), wanted});
    bytes.resize(done + got);
    if (got < wanted) break;
  }
  return bytes;
}

std::vector<AddressRange> read_iovecs(const process::Memory& memory, Address array, uint64_t count, uint64_t limit) {
  std::vector<iovec> pieces(std::min<uint64_t>(count, IOV_MAX));
  memory.read(array, {reinterpret_cast<uint8_t*>(pieces.data()), pieces.size() * sizeof(iovec)});
  std::vector<AddressRange> ranges;
  for (const iovec& piece : pieces) {
    const Address begin = address_of(piece.iov_base);
    const uint64_t size = std::min(piece.iov_len, limit);
    if (size != 0) ranges.push_back({begin, begin + size});
    limit -= size;
  }
  return ranges;
}

}  // namespace tally::replay
