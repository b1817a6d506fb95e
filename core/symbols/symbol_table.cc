#include "core/symbols/symbol_table.h"

#include <algorithm>
#include <tuple>

namespace tally::symbols {
namespace {

// The name that programs call is exported, current and free of underscores: malloc, not __libc_malloc; free, not the
// retired cfree. Global before weak gives strchr rather than index.
auto alias_rank(const Symbol& symbol) {
  const size_t underscores = symbol.name.starts_with("_Z") ? 0 : symbol.name.find_first_not_of('_');
  return std::tuple(symbol.kind == SymbolKind::tls, symbol.size == 0, symbol.kind == SymbolKind::label,
                    !symbol.exported, symbol.old_version, underscores, symbol.binding, symbol.name.size(), symbol.name);
}

// A symbol is often in both .dynsym and .symtab. The exported copy sorts first, and stays.
void remove_repeats(std::vector<Symbol>& symbols) {
  constexpr ptrdiff_t search_limit = 256;  // folded code can give one address thousands of names
  auto kept = symbols.begin();
  auto aliases = kept;
  for (const Symbol& symbol : symbols) {
    if (aliases != kept && aliases->address != symbol.address) aliases = kept;
    const auto same = [&](const Symbol& other) {
      return other.name == symbol.name && (symbol.version.empty() || other.version == symbol.version);
    };
    if (std::none_of(aliases, aliases + std::min(kept - aliases, search_limit), same)) *kept++ = symbol;
  }
  symbols.erase(kept, symbols.end());
}

}  // namespace

bool is_better_alias(const Symbol& a, const Symbol& b) { return alias_rank(a) < alias_rank(b); }

SymbolTable::SymbolTable(std::vector<Symbol> symbols, const std::function<Vaddr(Vaddr)>& code_limit)
    : symbols_(std::move(symbols)) {
  std::sort(symbols_.begin(), symbols_.end(), [](const Symbol& a, const Symbol& b) {
    return a.address != b.address ? a.address < b.address : is_better_alias(a, b);
  });
  remove_repeats(symbols_);
  index_code(code_limit);
  for (const Symbol& symbol : symbols_) {
    if (symbol.kind == SymbolKind::data && symbol.size != 0) data_.add(symbol);
  }
}

void SymbolTable::index_code(const std::function<Vaddr(Vaddr)>& code_limit) {
  for (auto symbol = symbols_.begin(); symbol != symbols_.end(); ++symbol) {
    if (!symbol->is_code()) continue;
    if (symbol->size == 0) {
      const bool inside_function = symbol->address < code_.reach();
      const auto next = std::partition_point(symbol, symbols_.end(),
                                             [&](const Symbol& other) { return other.address == symbol->address; });
      Vaddr end = inside_function ? code_.reach() : code_limit(symbol->address);
      if (next != symbols_.end()) end = std::min(end, next->address);
      symbol->size = end > symbol->address ? end - symbol->address : 0;
      if (inside_function) continue;
    }
    code_.add(*symbol);
  }
}

void SymbolTable::Index::add(const Symbol& symbol) {
  if (!entries_.empty() && entries_.back().start == symbol.address) return;
  entries_.push_back({symbol.address, std::max(reach(), symbol.address + symbol.size), &symbol});
}

const Symbol* SymbolTable::Index::find(Vaddr address) const {
  auto entry = std::partition_point(entries_.begin(), entries_.end(),
                                    [&](const Entry& other) { return other.start <= address; });
  while (entry != entries_.begin() && std::prev(entry)->reach > address) {
    --entry;
    if (entry->symbol->contains(address)) return entry->symbol;
  }
  return nullptr;
}

}  // namespace tally::symbols
