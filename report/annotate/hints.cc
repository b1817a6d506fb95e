#include "report/annotate/hints.h"

#include <algorithm>
#include <set>

namespace tally::annotate {
namespace {

// A store that is further back has probably reached the cache.
constexpr size_t store_buffer_reach = 32;
// A longer loop has other work to do while it waits.
constexpr size_t tight_loop_limit = 64;

bool mentions_any(std::string_view name, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return name.find(part) != std::string_view::npos; });
}

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

void add_operation_hints(Architecture architecture, const Instruction& instruction, std::vector<Hint>& hints) {
  const std::string& operation = instruction.operation;
  if (mentions_any(operation, {"div"})) {
    hints.push_back({"division", "division takes 10 to 90 cycles; a constant divisor or a reciprocal avoids it"});
  } else if (mentions_any(operation, {"sqrt"}) && !mentions_any(operation, {"rsqrt"})) {
    hints.push_back({"division", "a square root is as slow as a division; comparing squares avoids it"});
  }
  if (instruction.atomic) {
    hints.push_back(
        {"locked", "an atomic access takes some 20 cycles, and hundreds if another core has the cache line"});
  }
  if (is_one_of(operation, {"cpuid", "serialize", "mfence", "lfence", "rdtscp", "dmb", "dsb", "isb"})) {
    hints.push_back({"serialising", operation == "cpuid"
                                        ? "cpuid drains the pipeline, and in a virtual machine it traps"
                                        : "this waits for earlier instructions or accesses to finish"});
  }
  if (is_one_of(operation, {"syscall", "svc"})) {
    hints.push_back({"system-call", "a system call enters the kernel, which takes a hundred cycles or more"});
  }
  if (architecture == Architecture::x86_64 && operation.starts_with('f') &&
      !mentions_any(operation, {"save", "rstor"})) {
    hints.push_back({"x87", "x87 code, usually from long double, is slower than SSE and cannot be vectorised"});
  }
}

bool changes_address(const Instruction& instruction, const MemoryAccess& access) {
  return std::ranges::any_of(instruction.writes,
                             [&](const std::string& name) { return name == access.base || name == access.index; });
}

// A processor passes a recent store to a load only if that one store holds all the load's bytes.
std::optional<Hint> store_forwarding_hint(std::span<const Instruction> code, size_t index) {
  const auto& load = code[index].memory;
  if (!load || !load->loads || load->size == 0) return std::nullopt;
  for (size_t distance = 1; distance <= std::min(index, store_buffer_reach); ++distance) {
    const Instruction& earlier = code[index - distance];
    if (!earlier.falls_through() || earlier.flow == Flow::call || changes_address(earlier, *load)) break;
    const auto& store = earlier.memory;
    if (!store || !store->stores || store->size == 0 || store->base != load->base || store->index != load->index ||
        store->scale != load->scale) {
      continue;
    }
    const int64_t offset = load->displacement - store->displacement;
    if (offset >= store->size || offset + load->size <= 0) continue;
    if (offset >= 0 && offset + load->size <= store->size) break;
    return Hint{"store-forwarding", fmt::format("this {}-byte load waits for the {}-byte store at {:#x}, which holds "
                                                "only part of it; store and load the same width",
                                                load->size, store->size, earlier.address)};
  }
  return std::nullopt;
}

struct Loop {
  size_t first;
  size_t last;
};

// The shortest tight loop around each instruction.
std::vector<std::optional<Loop>> innermost_loops(std::span<const Instruction> code) {
  std::vector<std::optional<Loop>> loops(code.size());
  for (size_t last = 0; last < code.size(); ++last) {
    const auto first =
        code[last].target && code[last].flow != Flow::call ? index_at(code, *code[last].target) : std::nullopt;
    if (!first || *first > last || last - *first >= tight_loop_limit) continue;
    for (size_t i = *first; i <= last; ++i) {
      if (!loops[i] || last - *first < loops[i]->last - loops[i]->first) loops[i] = {*first, last};
    }
  }
  return loops;
}

bool is_slow_arithmetic(Architecture architecture, std::string_view operation) {
  if (mentions_any(operation, {"mul", "div", "sqrt", "madd", "msub", "mla", "crc32"})) return true;
  if (architecture == Architecture::aarch64) return is_one_of(operation, {"fadd", "fsub"});
  return mentions_any(operation, {"adds", "addp", "subs", "subp"}) && !mentions_any(operation, {"padd", "psub"});
}

// Whether the value that `reader` gets by `input` comes from its own result in an earlier turn of the loop.
bool feeds_itself(std::span<const Instruction> code, std::span<const std::vector<Dependency>> dependencies, Loop loop,
                  size_t reader, const Dependency& input) {
  std::set<size_t> seen;
  for (std::vector<Dependency> pending{input}; !pending.empty();) {
    const Dependency step = pending.back();
    pending.pop_back();
    if (step.writer < loop.first || step.writer > loop.last) continue;
    const Instruction& writer = code[step.writer];
    // An AArch64 load that advances its base does so at once.
    const bool only_advances = writer.memory && writer.writes.size() > 1 && writer.writes.back() == step.through &&
                               writer.memory->base == step.through;
    if (only_advances || writer.flow == Flow::call) continue;
    if (step.writer == reader) return true;
    if (!seen.insert(step.writer).second) continue;
    pending.insert(pending.end(), dependencies[step.writer].begin(), dependencies[step.writer].end());
  }
  return false;
}

std::optional<Hint> chain_hint(Architecture architecture, std::span<const Instruction> code,
                               std::span<const std::vector<Dependency>> dependencies, Loop loop, size_t index) {
  const auto& memory = code[index].memory;
  for (const Dependency& input : dependencies[index]) {
    const bool is_address =
        memory && memory->loads && (input.through == memory->base || input.through == memory->index);
    if (!is_address && !is_slow_arithmetic(architecture, code[index].operation)) continue;
    if (!feeds_itself(code, dependencies, loop, index, input)) continue;
    return Hint{"dependency-chain",
                is_address ? fmt::format("the address in {} comes from this load's last result, so its loads cannot "
                                         "overlap",
                                         input.through)
                           : fmt::format("each turn of the loop waits for this result in {}; independent accumulators "
                                         "would overlap",
                                         input.through)};
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::vector<Hint>> find_hints(Architecture architecture, std::span<const Instruction> code,
                                          std::span<const std::vector<Dependency>> dependencies) {
  const auto loops = innermost_loops(code);
  std::vector<std::vector<Hint>> hints(code.size());
  for (size_t i = 0; i < code.size(); ++i) {
    add_operation_hints(architecture, code[i], hints[i]);
    if (auto hint = store_forwarding_hint(code, i)) hints[i].push_back(std::move(*hint));
    if (!loops[i]) continue;
    if (auto hint = chain_hint(architecture, code, dependencies, *loops[i], i)) hints[i].push_back(std::move(*hint));
  }
  return hints;
}

}  // namespace tally::annotate
