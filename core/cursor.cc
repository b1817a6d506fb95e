#include "core/cursor.h"

#include "core/error.h"

namespace tally {

void Cursor::fail_short(uint64_t wanted) const {
  throw Error(fmt::format("{} is cut short or corrupt: {} bytes are needed at offset {}, and {} remain", subject_,
                          wanted, position_, remaining()));
}

uint64_t Cursor::read_leb128(unsigned& width) {
  uint64_t value = 0;
  for (width = 7; width <= 70; width += 7) {
    const auto byte = read<uint8_t>();
    value |= uint64_t{byte & 0x7fU} << (width - 7);
    if ((byte & 0x80) == 0) return value;
  }
  throw Error(fmt::format("{} is corrupt: the number before offset {} has over 64 bits", subject_, position_));
}

uint64_t Cursor::read_uleb128() {
  unsigned width = 0;
  return read_leb128(width);
}

int64_t Cursor::read_sleb128() {
  unsigned width = 0;
  const uint64_t value = read_leb128(width);
  const unsigned spare = width < 64 ? 64 - width : 0;
  return static_cast<int64_t>(value << spare) >> spare;
}

std::string_view Cursor::read_c_string() {
  const std::string_view rest = as_text(bytes_.subspan(position_));
  const std::string_view text = rest.substr(0, rest.find('\0'));
  skip(text.size() + 1);
  return text;
}

}  // namespace tally
