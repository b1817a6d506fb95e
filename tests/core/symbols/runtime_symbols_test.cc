#include "core/symbols/runtime_symbols.h"

#include <doctest/doctest.h>

#include "core/files.h"
#include "core/scratch.h"

using namespace tally;
using namespace tally::symbols;

namespace {

template <typename Table>
std::string name_at(Table& table, uint64_t address) {
  const RuntimeSymbol* symbol = table.find(Address{address});
  return symbol != nullptr ? symbol->name : "";
}

}  // namespace

TEST_CASE("a perf map is followed as it grows") {
  const ScratchDirectory scratch;
  const std::string path = scratch.file("map");
  JitMap map(path);
  CHECK(name_at(map, 0x1000).empty());

  std::string text = "1000 20 JS:*first a.js:1\r\nnonsense\n0x2000 0x10 second\nffffffffffffffff 9 wraps\n3000 10 thi";
  write_file(path, text);
  CHECK(name_at(map, 0x101f) == "JS:*first a.js:1");
  CHECK(name_at(map, 0x1020).empty());
  CHECK(name_at(map, 0x2000) == "second");
  CHECK(name_at(map, 0x3000).empty());

  write_file(path, text + "rd\n1010 20 recompiled\n");
  CHECK(name_at(map, 0x3000) == "third");
  CHECK(name_at(map, 0x1010) == "recompiled");
  CHECK(name_at(map, 0x1000).empty());
}

TEST_CASE("kallsyms gives each function the room up to the next symbol") {
  const KernelSymbols kernel = KernelSymbols::parse(
      "ffffffff81000000 T _stext\nffffffff81000000 T startup_64\nffffffff81000100 t copy.isra.0\n"
      "ffffffff81000200 T _etext\nffffffff82000000 D jiffies\nffffffffc0001000 t ext4_read\t[ext4]\n");
  CHECK(name_at(kernel, 0xffffffff810000ff) == "startup_64");
  CHECK(name_at(kernel, 0xffffffff81000100) == "copy");
  CHECK(name_at(kernel, 0xffffffff81000200).empty());
  CHECK(name_at(kernel, 0xffffffff82000000).empty());
  CHECK(kernel.find(Address{0xffffffffc0001010})->module == "[ext4]");
  CHECK(kernel.hint().empty());
}

TEST_CASE("kallsyms with hidden addresses names nothing, and says why") {
  const KernelSymbols kernel = KernelSymbols::parse("0000000000000000 T _stext\n0000000000000000 T schedule\n");
  CHECK(name_at(kernel, 0).empty());
  CHECK(kernel.hint().find("kptr_restrict") != std::string::npos);
}
