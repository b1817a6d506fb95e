// The old and new contents of what debug registers watch in one address space.
//
// Where a watchpoint traps after the access, the old contents are those that the last access left. Other threads run on
// meanwhile, so if their accesses overlap in time, the contents cannot be told apart and count as unknown.
#pragma once

#include <map>

#include "core/process/memory.h"
#include "pmu/values/collector.h"

namespace tally::pmu::probes {

class WatchedContents {
 public:
  // The bytes whose contents are the values of one access.
  struct Word {
    size_t watch = 0;
    AddressRange range;

    auto operator<=>(const Word& other) const {
      return std::tie(watch, range.begin) <=> std::tie(other.watch, other.range.begin);
    }
  };
  // An access that has trapped, and has yet to be made.
  struct Begun {
    Word word;
    std::optional<uint64_t> before;
    uint64_t serial = 0;
  };

  static std::optional<uint64_t> read(const process::Memory& memory, AddressRange range);

  bool has(const Word& word) const { return words_.contains(word); }
  void start(const Word& word, std::optional<uint64_t> contents) { words_[word] = {contents}; }
  // `is_raced` says that another access has trapped, and is yet to be passed here. It is asked after memory is read.
  values::Change after_access(const Word& word, const process::Memory& memory, const std::function<bool()>& is_raced);

  Begun before_access(const Word& word, const process::Memory& memory);
  values::Change after_access(const Begun& begun, const process::Memory& memory, const std::function<bool()>& is_raced);

 private:
  struct State {
    std::optional<uint64_t> contents;
    bool was_raced = false;  // so the next access may have come before the last
    uint64_t serial = 0;
    size_t under_way = 0;
  };

  std::map<Word, State> words_;
};

}  // namespace tally::pmu::probes
