#include "core/symbols/jit_dump.h"

#include <doctest/doctest.h>

#include <random>

#include "core/files.h"
#include "core/scratch.h"

namespace tally::symbols {
namespace {

template <typename... Values>
std::string packed(Values... values) {
  return (std::string(reinterpret_cast<const char*>(&values), sizeof values) + ...);
}

std::string dump_record(uint32_t kind, const std::string& body) {
  return packed(kind, static_cast<uint32_t>(16 + body.size()), 0UL) + body;
}

// "first" at 0x1000, with lines 7 and 9 of a.js, moves to 0x2000. Then "second" takes its old place.
std::string sample_dump() {
  using namespace std::string_literals;
  return packed(0x4a695444U, 1U, 40U, 62U, 0U, 1U, 0UL, 0UL) +
         dump_record(2, packed(0x1000UL, 2UL, 0x1000UL, 7U, 0U) + "a.js\0"s + packed(0x1008UL, 9U, 0U) + "\xff\0"s) +
         dump_record(0, packed(1U, 1U, 0x1000UL, 0x1000UL, 16UL, 0UL) + "first\0"s + std::string(16, '\x90')) +
         dump_record(4, "unwinding") + dump_record(1, packed(1U, 1U, 0x2000UL, 0x1000UL, 0x2000UL, 16UL, 0UL)) +
         dump_record(0, packed(1U, 1U, 0x1000UL, 0x1000UL, 4UL, 1UL) + "second\0"s + std::string(4, '\x90'));
}

TEST_CASE("a jitdump is followed as it grows, a byte at a time") {
  const ScratchDirectory scratch;
  JitMap map(scratch.file("absent"));
  map.follow_dump(scratch.file("jit-1.dump"));
  const std::string bytes = sample_dump();
  const RuntimeSymbol* symbol = nullptr;
  for (size_t size = 0; size <= bytes.size(); ++size) {
    write_file(scratch.file("jit-1.dump"), bytes.substr(0, size));
    symbol = map.find(Address{0x2000});
  }
  REQUIRE(symbol != nullptr);
  CHECK((symbol->name == "first" && !symbol->replaces_another));
  CHECK(symbol->line_at(Address{0x2007})->line == 7);
  CHECK(symbol->line_at(Address{0x2008})->line == 9);
  CHECK(*symbol->line_at(Address{0x2008})->file == "a.js");
  symbol = map.find(Address{0x1000});
  CHECK((symbol->name == "second" && symbol->replaces_another && symbol->lines.empty()));
  CHECK(map.find(Address{0x1004}) == nullptr);
}

TEST_CASE("a damaged jitdump gives only whole functions") {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string bytes = sample_dump();
    for (int i = 0; i < 3; ++i) bytes[random() % bytes.size()] = static_cast<char>(random());
    const auto loaded = [](const RuntimeSymbol& symbol) { CHECK(symbol.range.begin < symbol.range.end); };
    CHECK(JitDumpParser().parse(as_bytes(bytes), {loaded, [](Address, Address) {}}) <= bytes.size());
  }
}

}  // namespace
}  // namespace tally::symbols
