// Prints the processor time of each kind of lookup in a module that has just been opened. See symbols.py.
#include <ctime>
#include <functional>

#include "core/symbols/module.h"
#include "core/symbols/unwind_table.h"
#include "core/text.h"

namespace {

using tally::symbols::Module;
using tally::symbols::Symbol;

void time_lookup(const char* path, std::string_view title, const std::function<size_t(Module&)>& lookup) {
  const std::clock_t start = std::clock();
  const size_t answers = lookup(*Module::open(path));
  fmt::print("{}\t{}\t{}\n", title, static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC, answers);
}

size_t visit_functions(Module& module, const std::function<void(uint64_t)>& visit) {
  size_t count = 0;
  for (const Symbol& symbol : module.symbols()) {
    if (!symbol.is_code()) continue;
    visit(symbol.address + symbol.size / 2);
    ++count;
  }
  return count;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) {
    fmt::print(stderr, "usage: {} ELF FUNCTION FILE LINE\n", argv[0]);
    return 2;
  }
  const char* path = argv[1];
  const char* function = argv[2];
  const auto line = static_cast<uint32_t>(tally::parse_unsigned(argv[4]).value_or(0));
  time_lookup(path, "Find a function", [&](Module& module) { return module.find_functions(function).size(); });
  time_lookup(path, "Find its inlined copies", [&](Module& module) { return module.find_inlined(function).size(); });
  time_lookup(path, "Find no inlined copies",
              [&](Module& module) { return module.find_inlined("no_such_name").size(); });
  time_lookup(path, "Find a line", [&](Module& module) { return module.find_line(argv[3], line).size(); });
  time_lookup(path, "Name one address",
              [&](Module& module) { return module.frames_at(module.find_functions(function).at(0).address).size(); });
  time_lookup(path, "Name an address in every function", [](Module& module) {
    return visit_functions(module, [&](uint64_t address) { module.frames_at(address); });
  });
  time_lookup(path, "Make an unwind rule in every function", [](Module& module) {
    return visit_functions(module, [&](uint64_t address) { module.unwind_table().rule_at(address); });
  });
  return 0;
}
