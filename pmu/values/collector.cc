#include "pmu/values/collector.h"

#include <unistd.h>

#include <climits>

#include "core/process/syscall_result.h"
#include "pmu/tracing/machine_code.h"
#include "pmu/values/abi.h"

namespace tally::pmu::values {
namespace {

using trace::Slot;

constexpr Address highest_address{UINT64_MAX};
// Functions that call each other in their tails can do so for ever, on one stack frame.
constexpr size_t most_open_calls = 1 << 20;

std::optional<uint64_t> value_at(const std::optional<symbols::Location>& location,
                                 std::span<const uint64_t> registers) {
  if (!location || location->base >= registers.size()) return std::nullopt;
  return (location->base ? registers[*location->base] : 0) + location->offset;
}

void set_value(Pending& pending, Slot slot, std::optional<uint64_t> raw) {
  pending.values.unreadable &= static_cast<trace::SlotSet>(~set_of(slot));
  if (raw) return pending.values.set(slot, pending.site->extensions[index_of(slot)](*raw));
  pending.values.unreadable |= set_of(slot);
}

// The result counts as unreadable until it comes, which tells --where that it may yet be anything.
Pending read_arguments(const Site& site, std::span<const uint64_t> registers) {
  Pending pending{&site, {.unreadable = set_of(Slot::ret)}};
  const auto argument = [&](size_t position) { return value_at(site.arguments[position], registers); };
  if (site.kind == Site::allocation) {
    const uint64_t count = site.allocator.count ? argument(*site.allocator.count).value_or(0) : 1;
    set_value(pending, Slot::arg1, argument(site.allocator.size).value_or(0) * count);
    return pending;
  }
  for (size_t i = 0; i < trace::argument_count; ++i) set_value(pending, static_cast<Slot>(i), argument(i));
  return pending;
}

std::string path_of_descriptor(Tid tid, int64_t descriptor) {
  std::string path(PATH_MAX, '\0');
  const ssize_t length = ::readlink(fmt::format("/proc/{}/fd/{}", tid, descriptor).c_str(), path.data(), path.size());
  path.resize(static_cast<size_t>(std::max<ssize_t>(length, 0)));
  return path;
}

void read_texts(process::Task& task, Pending& pending) {
  for (const trace::Field& field : pending.site->signature.fields) {
    if (field.form != trace::Form::path && field.form != trace::Form::descriptor) continue;
    const uint64_t number = pending.values[field.slot];
    std::string text = field.form == trace::Form::path ? task.memory().read_string({number}, PATH_MAX)
                                                       : path_of_descriptor(task.tid(), static_cast<int64_t>(number));
    if (text.empty()) continue;
    if (pending.texts.empty()) pending.texts.emplace_back();
    pending.values.texts.at(index_of(field.slot)) = static_cast<trace::StringId>(pending.texts.size());
    pending.texts.push_back(std::move(text));
  }
}

}  // namespace

void Collector::probe_hit(Thread& thread, std::span<const Site* const> sites, const Describe& describe,
                          const ProbeReturn& probe_return) {
  if (sites.empty() && calls_.empty()) return;
  const process::Registers now = thread.registers();
  const process::Memory& memory = thread.task().memory();
  returned(now.sp(), now.pc(), now.result(), true, &thread);
  if (sites.empty()) return;

  std::array<uint64_t, process::Registers::dwarf_register_count> registers{};
  for (size_t i = 0; i < registers.size(); ++i) registers[i] = now.dwarf_register(i);
  const Entry entry{registers, now.sp() + return_address_size, return_address(now, memory).value_or(Address{})};
  for (const Site* site : sites) {
    enter(*site, entry, describe, &probe_return);
    const std::optional<Address> target = site->kind == Site::long_jump ? long_jump_target(now, memory) : std::nullopt;
    if (!target) continue;
    // A jump from another stack, as from a signal handler's, shows only that the target's own calls are over.
    constexpr uint64_t largest_stack = 64 << 20;
    constexpr uint64_t most_argument_bytes = 256;
    abandon_between(*target - entry.sp < largest_stack ? entry.sp : *target - most_argument_bytes, *target);
  }
}

void Collector::logged(const LoggedEvent& event, std::span<const Site* const> sites, const Describe& describe) {
  if (event.kind == LoggedEvent::function_return) {
    return returned(event.sp, event.returns_to, event.result, false, nullptr);
  }
  // The result is in the first register by DWARF's numbers.
  if (!event.registers.empty()) returned(event.sp, event.instruction, event.registers.front(), true, nullptr);
  for (const Site* site : sites) {
    enter(*site, {event.registers, event.sp + return_address_size, event.returns_to}, describe, nullptr);
  }
}

Address& Collector::allocating(const Site& site) {
  if (site.event >= allocating_.size()) allocating_.resize(site.event + 1);
  return allocating_[site.event];
}

void Collector::enter(const Site& site, const Entry& entry, const Describe& describe, const ProbeReturn* probe_return) {
  if (site.kind > Site::access) return note_escape(site.kind, entry.sp);
  // Another call that is open in this frame has passed control here in its tail, or else is over.
  if (site.awaits_result) {
    calls_.take_if(entry.sp, entry.sp, [&, is_full = calls_.size() >= most_open_calls](OpenCall& call) {
      const bool is_over = call.returns_to != entry.returns_to || call.escapes != escapes_;
      if (is_over || is_full) abandon(call, !is_over);
      return is_over || is_full;
    });
  }
  // An allocator that calls another, as new does malloc, makes one allocation.
  const bool allocates = site.kind == Site::allocation;
  if (allocates && entry.sp <= allocating(site)) return;

  OpenCall call{
      entry.sp, entry.returns_to, probe_return != nullptr, escapes_, {}, read_arguments(site, entry.registers)};
  const bool is_rejected = totals_->rejects(call.pending);
  if (is_rejected && !allocates) return totals_->add(*row_, call.pending);
  if (!is_rejected && totals_->records()) call.pending.sample = describe(site.event);
  const InlineNeeds at_return = (site.needs & needs::stop) != 0 ? needs::stop : needs::log | needs::registers;
  if (!site.awaits_result || (call.is_probed && !(*probe_return)(site.event, entry.returns_to, at_return))) {
    return abandon(call, true);
  }
  if (allocates) {
    allocating(site) = entry.sp;
    call.output = {value_at(site.arguments.front(), entry.registers).value_or(0)};
  }
  calls_.add(std::move(call));
}

void Collector::note_escape(Site::Kind kind, Address sp) {
  if (kind == Site::exception_made) {
    // A new that fails takes its exception from malloc, which is an allocation of its own.
    calls_.take_if(sp, highest_address, [&](OpenCall& call) {
      const bool allocates = call.pending.site->kind == Site::allocation;
      if (allocates) allocating(*call.pending.site) = {};
      return allocates;
    });
  } else if (kind == Site::exception_caught) {
    abandon_between(std::min(thrown_from_ ? thrown_from_ : sp, sp), sp);
    thrown_from_ = {};
  } else {
    ++escapes_;
    if (kind == Site::exception_thrown) thrown_from_ = sp;
  }
}

void Collector::returned(Address sp, Address to, uint64_t result, bool by_probe, Thread* stopped) {
  calls_.take_if(sp, sp, [&](OpenCall& call) {
    if (call.is_probed != by_probe || (by_probe && call.returns_to != to)) return false;
    // A translated return leaves another word on the stack.
    const bool can_check = stopped != nullptr && stopped->inline_events() == nullptr;
    const bool is_its_own =
        call.returns_to == to && (!can_check || may_have_returned(stopped->registers(), stopped->task().memory()));
    is_its_own ? complete(call, result, stopped) : abandon(call);
    return true;
  });
}

void Collector::complete(OpenCall& call, uint64_t result, Thread* stopped) {
  const Site& site = *call.pending.site;
  std::optional<uint64_t> value = result;
  if (site.kind == Site::allocation) {
    if (allocating(site) == call.sp) allocating(site) = {};
    if (site.allocator.returns_error ? static_cast<int>(result) != 0 : result == 0) return;
    if (site.allocator.returns_error) {
      value = stopped != nullptr ? stopped->task().memory().read_value<uint64_t>(call.output) : std::nullopt;
    }
  }
  set_value(call.pending, Slot::ret, value);
  totals_->add(*row_, call.pending);
}

void Collector::abandon(OpenCall& call, bool may_yet_return) {
  const Site& site = *call.pending.site;
  if (site.kind == Site::allocation) {
    if (allocating(site) == call.sp) allocating(site) = {};
    // Only a throw or a jump explains why an allocator has not returned.
    if (may_yet_return || call.escapes == escapes_) totals_->add_doubtful(site.event);
    return;
  }
  if (!may_yet_return) call.pending.values.unreadable &= static_cast<trace::SlotSet>(~set_of(Slot::ret));
  totals_->add(*row_, call.pending);
}

void Collector::abandon_between(Address low, Address high) {
  for (OpenCalls* open : {&calls_, &syscalls_}) {
    open->take_if(low, high, [&](OpenCall& call) {
      abandon(call);
      return true;
    });
  }
}

void Collector::accessed(const Site& site, const Change& change, const Describe& describe) {
  const bool is_typed = site.untyped != nullptr && change.size == site.size;
  Pending pending{is_typed || site.untyped == nullptr ? &site : site.untyped};
  const Extension extend =
      is_typed || change.size == 0 ? Extension{} : Extension{static_cast<unsigned>(8 * change.size), true};
  for (const auto& [slot, raw] :
       {std::pair(Slot::old_value, change.before), std::pair(Slot::new_value, change.after)}) {
    set_value(pending, slot, raw ? std::optional(extend(*raw)) : std::nullopt);
  }
  if (totals_->records() && !totals_->rejects(pending)) pending.sample = describe(site.event);
  totals_->add(*row_, pending);
}

void Collector::syscall_entered(Thread& thread, const Site& site, const Describe& describe) {
  const process::Registers now = thread.registers();
  OpenCall call{.sp = now.sp(),
                .returns_to = now.pc() + process::syscall_instruction().size(),
                .pending = {&site, {.unreadable = set_of(Slot::ret)}}};
  syscalls_.take_if(call.sp, call.sp, [&](OpenCall& earlier) {
    const bool is_over = earlier.pending.site == &site || earlier.returns_to != call.returns_to;
    if (is_over) abandon(earlier);
    return is_over;
  });
  for (size_t i = 0; i < trace::argument_count; ++i) {
    set_value(call.pending, static_cast<Slot>(i), now.syscall_argument(i));
  }
  read_texts(thread.task(), call.pending);
  const bool is_rejected = totals_->rejects(call.pending);
  if (!is_rejected && totals_->records()) call.pending.sample = describe(site.event);
  is_rejected || !site.awaits_result ? abandon(call, true) : syscalls_.add(std::move(call));
}

void Collector::syscall_exited(Thread& thread) {
  if (syscalls_.empty()) return;
  const process::Registers now = thread.registers();
  if (process::awaits_restart(now.result())) return;
  syscalls_.take_if(now.sp(), now.sp(), [&](OpenCall& call) {
    const bool is_its_own = call.returns_to == now.pc();
    if (is_its_own) complete(call, now.result(), &thread);
    return is_its_own;
  });
}

void Collector::program_replaced() {
  syscalls_.take_if({}, highest_address, [&](OpenCall& call) {
    if (!call.pending.site->execs) return false;
    complete(call, 0, nullptr);
    return true;
  });
  thread_ended(false);
}

void Collector::thread_ended(bool may_yet_return) {
  for (OpenCalls* open : {&calls_, &syscalls_}) {
    open->take_if({}, highest_address, [&](OpenCall& call) {
      // An allocation that has not ended by now has not happened.
      if (call.pending.site->kind != Site::allocation) abandon(call, may_yet_return);
      return true;
    });
  }
  allocating_.clear();
}

}  // namespace tally::pmu::values
