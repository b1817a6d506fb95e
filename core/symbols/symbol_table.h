// The symbols of a module from all of its tables, merged, and indexed by address.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/symbols/types.h"

namespace tally::symbols {

class SymbolTable {
 public:
  // `code_limit` gives the address beyond which code that starts at an address cannot reach. It bounds the symbols
  // that declare no size.
  SymbolTable(std::vector<Symbol> symbols, const std::function<Vaddr(Vaddr)>& code_limit);
  SymbolTable(const SymbolTable&) = delete;
  SymbolTable& operator=(const SymbolTable&) = delete;

  std::span<const Symbol> all() const { return symbols_; }
  const Symbol* code_at(Vaddr address) const { return code_.find(address); }
  const Symbol* data_at(Vaddr address) const { return data_.find(address); }

 private:
  // Symbols may nest or overlap. The one that starts last wins.
  class Index {
   public:
    // In address order. Of aliases, only the first is kept.
    void add(const Symbol& symbol);
    const Symbol* find(Vaddr address) const;
    Vaddr reach() const { return entries_.empty() ? 0 : entries_.back().reach; }

   private:
    struct Entry {
      Vaddr start;
      Vaddr reach;  // the highest end of this and all earlier entries
      const Symbol* symbol;
    };

    std::vector<Entry> entries_;
  };

  void index_code(const std::function<Vaddr(Vaddr)>& code_limit);

  std::vector<Symbol> symbols_;
  Index code_;
  Index data_;
};

// Whether `a` is a better name than `b` for the address that they share.
bool is_better_alias(const Symbol& a, const Symbol& b);

}  // namespace tally::symbols
