#pragma once

#include <string>
#include <unordered_set>

namespace tally::symbols {

// Keeps one copy of each string, at an address that never changes.
class StringPool {
 public:
  std::string_view keep(std::string text) { return *strings_.insert(std::move(text)).first; }

 private:
  std::unordered_set<std::string> strings_;
};

}  // namespace tally::symbols
