#include "pmu/probes/logged_stacks.h"

#include <algorithm>
#include <bit>

#include "core/symbols/module.h"
#include "core/symbols/unwind_table.h"
#include "pmu/sampler/stack_sources.h"

namespace tally::pmu::probes {
namespace {

constexpr size_t most_sites_kept = 8 << 20;
constexpr size_t most_data_kept = 1 << 20;

uint64_t hash_of_sites(std::span<const uint64_t> sites) {
  uint64_t hash = 0;
  for (const uint64_t site : sites) hash = (std::rotl(hash, 23) ^ site) * 0x9e37'79b9'7f4a'7c15;
  return hash;
}

// A thread's stack, which remembers what the unwinder has read of it.
class NotedStack final : public symbols::UnwindSource {
 public:
  NotedStack(const ModuleMap& space, const process::Memory& memory, uint64_t frame_pointer)
      : stack_(space, memory), places_{{frame_pointer, Address{}}} {}

  std::optional<symbols::LoadedModule> code_at(Address address) override { return stack_.code_at(address); }
  std::optional<uint64_t> read_word(Address address) override {
    const std::optional<uint64_t> word = stack_.read_word(address);
    if (word) places_.emplace(*word, address);
    return word;
  }

  // Whether a return address was only ever found where a frame pointer leads.
  bool is_in_frame_record(Address caller) const {
    const auto [first, last] = places_.equal_range(caller.value);
    return first != last && std::all_of(first, last, [&](const auto& found) {
             return places_.contains(found.second.value - sizeof(Address));
           });
  }

 private:
  LiveStack stack_;
  std::unordered_multimap<uint64_t, Address> places_;  // by the word that is there
};

}  // namespace

trace::StackId LoggedStacks::stack_of(Thread& thread, const LoggedEvent& event) {
  if (event.unwind_from != nullptr) return unwind(thread, *event.unwind_from);
  const uint64_t hash = hash_of_sites(event.stack);
  const auto known = stacks_.find(hash);
  if (known != stacks_.end() && std::ranges::equal(known->second.sites, event.stack)) return known->second.id;

  const size_t depth = std::min(event.stack.size(), depth_limit_);
  const trace::StackId id = intern(thread, event.stack.first(depth), depth < event.stack.size());
  // A JIT puts new functions at old addresses.
  if (met_generated_code_) return id;
  sites_kept_ += event.stack.size();
  if (sites_kept_ > most_sites_kept) {
    stacks_.clear();
    sites_kept_ = 0;
  }
  stacks_[hash] = {{event.stack.begin(), event.stack.end()}, id};
  return id;
}

trace::StackId LoggedStacks::intern(Thread& thread, std::span<const uint64_t> sites, bool truncated) {
  met_generated_code_ = false;
  scratch_.clear();
  for (const uint64_t site : sites) {
    if (const auto known = frames_.find(site); known != frames_.end()) {
      scratch_.push_back(known->second);
      continue;
    }
    scratch_.push_back(recorder_.frame_at(thread.task().pid(), {site}));
    const bool is_in_module = space_.code_at({site}).value_or(symbols::LoadedModule{}).module != nullptr;
    if (is_in_module) frames_[site] = scratch_.back();
    met_generated_code_ |= !is_in_module;
  }
  return recorder_.writer().intern_stack(scratch_, truncated);
}

trace::StackId LoggedStacks::unwind(Thread& thread, const process::Registers& registers) {
  NotedStack source(space_, thread.task().memory(),
                    registers.dwarf_register(symbols::roles_of(symbols::host_architecture).frame_pointer));
  std::vector<symbols::StackFrame> frames;
  const symbols::StackEnd end = symbols::unwind(dwarf_registers(registers), source, frames, depth_limit_);

  std::vector<uint64_t> sites;
  bool was_interrupted = true;  // the frame is at any instruction, and not after a call
  for (size_t depth = 0; depth < frames.size(); ++depth) {
    const symbols::StackFrame& frame = frames[depth];
    sites.push_back(frame.site().value);
    const Address site = was_interrupted ? frame.pc : frame.pc - 1;
    const std::optional<symbols::LoadedModule> code = space_.code_at(site);
    static const symbols::UnwindRule by_frame_pointer{symbols::UnwindRule::Kind::frame_pointer};
    const bool has_rule = code && code->module != nullptr;
    const symbols::UnwindRule& rule =
        has_rule ? code->module->unwind_table().rule_at(site.value - code->bias) : by_frame_pointer;
    // The unwinder has special cases for generated code and for a signal's trampoline, where those were interrupted.
    const bool is_special = was_interrupted && (!has_rule || rule.signal_frame);
    if (code && !is_special) {
      // The unwinder guesses at code that nothing describes, such as V8's built-in functions. A call there that has
      // shown a frame pointer will have one the next time too.
      const bool has_shown_pointer = rule.kind == symbols::UnwindRule::Kind::small_frame && !was_interrupted &&
                                     depth + 1 < frames.size() && source.is_in_frame_record(frames[depth + 1].pc);
      thread.inline_events()->learn_frame(thread, site, has_shown_pointer ? by_frame_pointer : rule);
    }
    was_interrupted = rule.signal_frame;
  }
  return intern(thread, sites, end != symbols::StackEnd::complete);
}

trace::DataId LoggedStacks::data_at(Thread& thread, Address address) {
  if (data_.size() == most_data_kept) data_.clear();
  const auto [known, is_new] = data_.try_emplace(address);
  if (is_new) known->second = recorder_.data_at(thread, address);
  return known->second;
}

}  // namespace tally::pmu::probes
