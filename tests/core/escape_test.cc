#include "core/escape.h"

#include <doctest/doctest.h>

#include <random>

#include "core/json.h"

namespace tally {

TEST_CASE("hostile names stay text") {
  CHECK(printable("caf\xc3\xa9 \x1b[2J\n\xff") == "caf\xc3\xa9 \\x1b[2J\\x0a\\xff");
  CHECK(printable("\xc0\x80") == "\\xc0\\x80");
  CHECK(escape_markup("</a b=\"&'>") == "&lt;/a b=&quot;&amp;&#39;&gt;");
  CHECK(escape_markdown("a|b<c>") == "a\\|b\\<c\\>");
  CHECK(escape_csv("=SUM(A1,\"x\")") == "\"'=SUM(A1,\"\"x\"\")\"");
  CHECK(quote_shell("it's") == "'it'\\''s'");
}

TEST_CASE("any bytes become UTF-8 that a strict JSON writer accepts") {
  std::mt19937 random(2);
  for (int round = 0; round < 2000; ++round) {
    std::string bytes(random() % 8, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random());
    const std::string text = printable(bytes);
    CHECK_NOTHROW(static_cast<void>(Json(text).dump()));
    CHECK(printable(text) == text);
  }
}

}  // namespace tally
