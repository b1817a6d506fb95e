#include "pmu/translate/tools/stack_probes.h"

#include "pmu/tracing/machine_code.h"
#include "pmu/translate/architecture.h"

namespace tally::pmu::translate {
namespace {

// Go's linker adds ".abi0" to the symbols of functions that take their arguments on the stack.
constexpr std::pair<std::string_view, StackRole> go_stack_roles[] = {
    {"runtime.mcall", StackRole::calls_scheduler},          {"runtime.morestack", StackRole::calls_scheduler},
    {"runtime.morestack.abi0", StackRole::calls_scheduler}, {"gogo", StackRole::resumes_goroutine},
    {"runtime.goexit1", StackRole::ends_goroutine},         {"runtime.copystack", StackRole::moves_goroutine}};

StackRole go_stack_role(std::string_view name) {
  for (const auto& [known, role] : go_stack_roles) {
    if (name == known) return role;
  }
  return StackRole::none;
}

template <typename Wanted>
std::span<const symbols::Vaddr> functions_where(std::map<const symbols::Module*, std::vector<symbols::Vaddr>>& known,
                                                symbols::Module& module, const Wanted& wanted) {
  const auto [found, is_new] = known.try_emplace(&module);
  if (!is_new) return found->second;
  for (const symbols::Symbol& symbol : module.symbols()) {
    if (symbol.is_code() && wanted(symbol)) found->second.push_back(symbol.address);
  }
  return found->second;
}

// A goroutine's descriptor begins with the bounds of its stack. cgo relies on that too.
std::optional<AddressRange> goroutine_stack(Thread& thread, Address goroutine) {
  return thread.task().memory().read_value<AddressRange>(goroutine);
}

}  // namespace

StackRole stack_role_of(const symbols::Module& module, const symbols::Symbol& function) {
  // Go's other switches are to the thread's own stack and back, within one call.
  if (function.name.starts_with("runtime.") || function.name == "gogo") return go_stack_role(function.name);
  return switches_stack(module.bytes_at(function.address, function.size)) ? StackRole::switches : StackRole::none;
}

std::span<const symbols::Vaddr> StackFunctions::switching(symbols::Module& module) {
  return functions_where(switching_, module, [&](const symbols::Symbol& function) {
    const StackRole role = stack_role_of(module, function);
    return role == StackRole::switches || role == StackRole::calls_scheduler;
  });
}

std::span<const symbols::Vaddr> StackFunctions::moving(symbols::Module& module) {
  return functions_where(moving_, module, [](const symbols::Symbol& function) {
    return go_stack_role(function.name) == StackRole::moves_goroutine;
  });
}

void StackProbes::add(Thread& thread, std::span<const symbols::Vaddr> functions, uint64_t bias, Kind kind) {
  for (const symbols::Vaddr function : functions) {
    if (probes_.try_emplace({function + bias}, kind).second) thread.add_probe({function + bias});
  }
}

void StackProbes::follow(Thread& thread, const ModuleMap::Changes& changes, StackFunctions& functions) {
  for (const auto& [module, bias] : changes.removed) {
    const symbols::Segment& last = module->segments().back();
    const Address end{last.address + last.memory_size + bias};
    auto probe = probes_.lower_bound({module->segments().front().address + bias});
    for (; probe != probes_.end() && probe->first < end; probe = probes_.erase(probe))
      thread.remove_probe(probe->first);
  }
  for (const auto& [module, bias] : changes.added) {
    add(thread, functions.moving(*module), bias, Kind::before_move);
    if (watches_switches_) add(thread, functions.switching(*module), bias, Kind::before_switch);
  }
}

void StackProbes::watch_switches(Thread& thread, const ModuleMap& space, StackFunctions& functions) {
  if (!std::exchange(watches_switches_, true)) follow(thread, {.added = space.loaded_modules()}, functions);
}

void StackProbes::hit(Thread& thread, Address address, CallTracker& tracker, SuspendedStacks& suspended) {
  const auto probe = probes_.find(address);
  if (probe == probes_.end()) return;
  switch (probe->second) {
    case Kind::before_switch: return tracker.announce_switch();
    case Kind::before_move: return begin_move(thread, suspended);
    case Kind::after_move: return end_move(thread, tracker, suspended);
  }
}

void StackProbes::begin_move(Thread& thread, SuspendedStacks& suspended) {
  const process::Registers registers = thread.registers();
  // Go passes a function's first argument where it returns its first result.
  const Address goroutine{registers.result()};
  const std::optional<AddressRange> from = goroutine_stack(thread, goroutine);
  const std::optional<Address> caller = return_address(registers, thread.task().memory());
  if (!from || !caller) return;
  // The stack is taken out now, since another goroutine may have its old memory before the function returns.
  moves_[&thread] = {goroutine, *from, suspended.take_within(*from)};
  if (probes_.try_emplace(*caller, Kind::after_move).second) thread.add_probe(*caller);
}

void StackProbes::end_move(Thread& thread, CallTracker& tracker, SuspendedStacks& suspended) {
  auto entry = moves_.extract(&thread);
  if (!entry) return;
  Move& move = entry.mapped();
  const Address new_end = goroutine_stack(thread, move.goroutine).value_or(move.from).end;
  for (CallStack& stack : move.stacks) {
    stack.relocate(move.from, new_end);
    suspended.add(std::move(stack));
  }
  // A goroutine that helps the garbage collector can shrink its own stack.
  tracker.relocate(move.from, new_end);
}

}  // namespace tally::pmu::translate
