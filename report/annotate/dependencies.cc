#include "report/annotate/dependencies.h"

#include <algorithm>
#include <utility>

#include "core/text.h"

namespace tally::annotate {
namespace {

// Keeps the work linear in the size of the function.
constexpr size_t backward_search_limit = 256;

// By the System V and AAPCS64 calling conventions.
bool survives_calls(Architecture architecture, std::string_view name) {
  const uint64_t number = parse_unsigned(name.substr(1)).value_or(0);
  if (architecture != Architecture::aarch64) return name == "rbx" || name == "rbp" || (name[0] == 'r' && number >= 12);
  return name[0] == 'x' ? number >= 19 && number <= 29 : number >= 8 && number <= 15;
}

class WriterSearch {
 public:
  WriterSearch(Architecture architecture, std::span<const Instruction> code)
      : architecture_(architecture), code_(code), predecessors_(code.size()), visited_in_(code.size()) {
    for (size_t i = 0; i < code.size(); ++i) {
      if (i + 1 < code.size() && code[i].falls_through()) predecessors_[i + 1].push_back(i);
      if (!code[i].target || code[i].flow == Flow::call) continue;
      if (const auto target = index_at(code, *code[i].target)) predecessors_[*target].push_back(i);
    }
  }

  void add_writers(size_t reader, std::string_view name, std::vector<Dependency>& found) {
    ++search_;
    const bool lost_in_calls = !survives_calls(architecture_, name);
    queue_.clear();
    enqueue_predecessors(reader);
    for (size_t next = 0; next < std::min(queue_.size(), backward_search_limit); ++next) {
      const size_t index = queue_[next];
      const Instruction& instruction = code_[index];
      if ((lost_in_calls && instruction.flow == Flow::call) ||
          std::ranges::find(instruction.writes, name) != instruction.writes.end()) {
        found.push_back({index, name});
      } else {
        enqueue_predecessors(index);
      }
    }
  }

 private:
  void enqueue_predecessors(size_t index) {
    for (const size_t predecessor : predecessors_[index]) {
      if (std::exchange(visited_in_[predecessor], search_) != search_) queue_.push_back(predecessor);
    }
  }

  Architecture architecture_;
  std::span<const Instruction> code_;
  std::vector<std::vector<size_t>> predecessors_;
  std::vector<size_t> visited_in_;
  std::vector<size_t> queue_;
  size_t search_ = 0;
};

}  // namespace

std::optional<size_t> index_at(std::span<const Instruction> code, Vaddr address) {
  const auto found = std::ranges::lower_bound(code, address, {}, &Instruction::address);
  if (found == code.end() || found->address != address) return std::nullopt;
  return found - code.begin();
}

std::vector<std::vector<Dependency>> find_dependencies(Architecture architecture, std::span<const Instruction> code) {
  WriterSearch search(architecture, code);
  std::vector<std::vector<Dependency>> result(code.size());
  for (size_t i = 0; i < code.size(); ++i) {
    for (const std::string& name : code[i].reads) {
      if (!name.ends_with("sp")) search.add_writers(i, name, result[i]);
    }
  }
  return result;
}

}  // namespace tally::annotate
