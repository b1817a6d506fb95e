#include "core/cursor.h"

#include <doctest/doctest.h>

#include <vector>

#include "core/error.h"

namespace tally {

TEST_CASE("the cursor reads the DWARF standard's LEB128 examples") {
  const std::vector<uint8_t> bytes = {0xb9, 0x64, 0xff, 0x7e, 0x7e};
  Cursor cursor(bytes, "example");
  CHECK(cursor.read_uleb128() == 12857);
  CHECK(cursor.read_sleb128() == -129);
  CHECK(cursor.read_sleb128() == -2);
  CHECK(cursor.at_end());
}

TEST_CASE("the cursor never reads past its end") {
  const std::vector<uint8_t> bytes(12, 0x80);
  CHECK_THROWS_AS(Cursor(bytes, "x").take(13), Error);
  CHECK_THROWS_AS(Cursor(bytes, "x").take(UINT64_MAX), Error);
  CHECK_THROWS_AS(Cursor(bytes, "x").read_c_string(), Error);
  CHECK_THROWS_AS(Cursor(bytes, "x").read_uleb128(), Error);
  CHECK_THROWS_AS(Cursor(bytes, "x").split(3).read<uint32_t>(), Error);
}

}  // namespace tally
