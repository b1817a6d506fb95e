#include "pmu/values/runtime_functions.h"

#include <unordered_map>

namespace tally::pmu::values {
namespace {

const std::unordered_map<std::string_view, Allocator>& known_allocators() {
  static const std::unordered_map<std::string_view, Allocator> table = {
      {"malloc", {0}},
      {"calloc", {1, 0}},
      {"realloc", {1}},
      {"reallocarray", {2, 1}},
      {"aligned_alloc", {1}},
      {"memalign", {1}},
      {"posix_memalign", {2, std::nullopt, true}},
      {"valloc", {0}},
      {"pvalloc", {0}},
      // new and new[]: plain, nothrow, aligned, and both.
      {"_Znwm", {0}},
      {"_Znam", {0}},
      {"_ZnwmRKSt9nothrow_t", {0}},
      {"_ZnamRKSt9nothrow_t", {0}},
      {"_ZnwmSt11align_val_t", {0}},
      {"_ZnamSt11align_val_t", {0}},
      {"_ZnwmSt11align_val_tRKSt9nothrow_t", {0}},
      {"_ZnamSt11align_val_tRKSt9nothrow_t", {0}},
  };
  return table;
}

template <typename Value>
std::map<symbols::Vaddr, Value> find_named(symbols::Module& module,
                                           const std::unordered_map<std::string_view, Value>& table) {
  std::map<symbols::Vaddr, Value> found;
  for (const symbols::Symbol& symbol : module.symbols()) {
    if (symbol.kind != symbols::SymbolKind::function) continue;
    if (const auto known = table.find(symbol.name); known != table.end()) found.emplace(symbol.address, known->second);
  }
  return found;
}

}  // namespace

std::vector<symbols::Symbol> find_allocators(symbols::Module& module) {
  std::vector<symbols::Symbol> found;
  for (const symbols::Symbol& symbol : module.symbols()) {
    const bool is_new = found.empty() || found.back().address != symbol.address;
    if (is_new && symbol.kind == symbols::SymbolKind::function && known_allocators().contains(symbol.name)) {
      found.push_back(symbol);
    }
  }
  return found;
}

std::map<symbols::Vaddr, Allocator> allocators_in(symbols::Module& module) {
  return find_named(module, known_allocators());
}

std::map<symbols::Vaddr, Site::Kind> escapes_in(symbols::Module& module) {
  static const std::unordered_map<std::string_view, Site::Kind> table = {
      {"__cxa_allocate_exception", Site::exception_made},
      {"_Unwind_RaiseException", Site::exception_thrown},
      {"__cxa_begin_catch", Site::exception_caught},
      {"longjmp", Site::long_jump},
      {"_longjmp", Site::long_jump},
      {"siglongjmp", Site::long_jump},
      {"__longjmp_chk", Site::long_jump},
  };
  return find_named(module, table);
}

}  // namespace tally::pmu::values
