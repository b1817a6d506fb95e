#pragma once

#include <set>
#include <unordered_map>

#include "core/symbols/module_tables.h"
#include "core/symbols/unwind/unwind_rule.h"

namespace tally::symbols {

// The rule for each address of a module, from the best source that covers it.
class UnwindTable {
 public:
  explicit UnwindTable(ModuleTables& tables) : tables_(tables) {}

  const UnwindRule& rule_at(Vaddr address) {
    const UnwindRule*& rule = by_address_[address];
    if (rule == nullptr) rule = &*distinct_rules_.insert(make_rule(address)).first;
    return *rule;
  }

 private:
  UnwindRule make_rule(Vaddr address);
  std::optional<UnwindRule> rule_from_frames(const CallFrames& frames, Vaddr address);
  std::optional<UnwindRule> rule_from_go(Vaddr address);
  UnwindRule guess_rule(Vaddr address);
  bool is_startup_code(const Symbol* function, Vaddr address);

  ModuleTables& tables_;
  // A large library has only a few hundred different rules, so an address costs one pointer.
  std::set<UnwindRule> distinct_rules_;
  std::unordered_map<Vaddr, const UnwindRule*> by_address_;
};

}  // namespace tally::symbols
