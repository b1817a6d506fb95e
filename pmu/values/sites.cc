#include "pmu/values/sites.h"

#include "core/process/names.h"
#include "pmu/sampler/recorder.h"
#include "pmu/values/runtime_functions.h"
#include "pmu/values/syscall_signatures.h"

namespace tally::pmu::values {
namespace {

using events::ProgramEvent;
using symbols::ValueType;
using trace::Form;
using trace::Slot;

trace::SlotSet slots_of_event(const events::Event& event) {
  if (!event.program) return 0;
  switch (event.program->kind) {
    case ProgramEvent::call:
    case ProgramEvent::syscall: return trace::call_slots;
    case ProgramEvent::write:
    case ProgramEvent::access: return trace::content_slots;
    case ProgramEvent::allocation:
    case ProgramEvent::allocated_bytes: return set_of(Slot::arg1) | set_of(Slot::ret);
    default: return 0;
  }
}

Form form_of(const ValueType& type) {
  switch (type.kind) {
    case ValueType::signed_integer: return Form::signed_integer;
    case ValueType::unsigned_integer: return Form::unsigned_integer;
    case ValueType::boolean: return Form::boolean;
    case ValueType::floating: return type.size == 4 ? Form::float32 : Form::float64;
    default: return Form::hexadecimal;
  }
}

void add_field(Site& site, Slot slot, const std::string& name, const ValueType& type) {
  site.signature.fields.push_back({slot, form_of(type), name, type.name});
  if (slot == Slot::none) return;
  site.extensions[index_of(slot)] = {static_cast<unsigned>(8 * type.size), type.kind == ValueType::signed_integer};
}

}  // namespace

trace::ValueQuery make_query(const Job& job) {
  trace::SlotSet offered = 0;
  for (const events::Event& event : job.events) offered |= slots_of_event(event);
  if (offered == 0 && job.values.any()) {
    const std::string_view option = job.values.where ? "--where" : job.values.weight ? "--weight" : "--values";
    throw Error(fmt::format("{} needs an event that has values", option),
                "name a call:, syscall:, write: or access: event, or allocations, with -e");
  }
  return {job.values.where, job.values.weight, offered};
}

Sites::Sites(const Job& job) : job_(job), query_(make_query(job)), scopes_(job.events.size()) {
  const bool wants_results =
      job.values.keep || (query_.bind({.slots = trace::call_slots}).slots & set_of(Slot::ret)) != 0;
  for (size_t event = job.events.size(); event-- > 0;) {
    if (!has_values(event)) continue;
    query_.widen(scopes_[event], {.slots = slots_of_event(job.events[event])});
    const ProgramEvent::Kind kind = job.events[event].program->kind;
    if (kind == ProgramEvent::call ? wants_results : kind >= ProgramEvent::allocation) first_awaiting_ = event;
    // Its names are known before any allocator is found.
    if (kind >= ProgramEvent::allocation) allocator(event, {}, symbols::host_architecture);
  }
}

Site& Sites::start(Site::Kind kind, size_t event) {
  return sites_.emplace_back(Site{
      .kind = kind,
      .event = event,
      .signature = {.event = static_cast<uint16_t>(event), .slots = slots_of_event(job_.events[event])},
  });
}

const Site& Sites::finish(Site& site) {
  query_.widen(scopes_[site.event], site.signature);
  site.binding = query_.bind(site.signature);
  if (job_.values.keep && job_.recorder != nullptr) site.id = job_.recorder->writer().intern_signature(site.signature);
  const bool wants_result =
      job_.values.keep || site.kind == Site::allocation || (site.binding.slots & set_of(Slot::ret)) != 0;
  site.awaits_result = wants_result && site.result_is_readable && site.kind != Site::access;
  site.needs = needs::log | (site.kind == Site::access ? needs::contents : needs::registers);
  if (job_.recorder != nullptr) site.needs |= needs::stack;
  if (site.awaits_result) site.needs |= needs::result;
  return site;
}

const Site& Sites::call(size_t event, const symbols::Prototype& prototype) {
  Site& site = start(Site::call, event);
  site.arguments = prototype.arguments;
  site.result_is_readable = prototype.result_is_readable;
  site.signature.is_declared = prototype.is_declared;
  for (const symbols::Parameter& parameter : prototype.parameters) {
    add_field(site, parameter.position ? static_cast<Slot>(*parameter.position) : Slot::none, parameter.name,
              parameter.type);
  }
  for (size_t i = prototype.first_variadic.value_or(trace::argument_count); i < trace::argument_count; ++i) {
    site.signature.fields.push_back({static_cast<Slot>(i)});
  }
  const ValueType& result = prototype.result;
  if (result.is_integer()) {
    add_field(site, Slot::ret, "", result);
  } else if (result.size != 0) {
    add_field(site, Slot::none, "ret", result);
  }
  return finish(site);
}

// Every allocator looks like malloc.
const Site& Sites::allocator(size_t event, const Allocator& allocator, symbols::Architecture architecture) {
  Site& site = start(Site::allocation, event);
  site.arguments = symbols::conventional_arguments(architecture);
  site.allocator = allocator;
  site.signature.is_declared = true;
  site.signature.fields = {{Slot::arg1, Form::unsigned_integer, "size"}, {Slot::ret, Form::hexadecimal}};
  finish(site);
  // The log has registers only, and this address is in memory.
  const bool wants_address = job_.values.keep || (site.binding.slots & set_of(Slot::ret)) != 0;
  if (allocator.returns_error && wants_address) site.needs = needs::stop;
  return site;
}

const Site& Sites::function(size_t event, symbols::Module& module, symbols::Vaddr address) {
  const Site*& known = functions_[{event, &module, address}];
  if (known != nullptr) return *known;
  if (job_.events[event].program->kind != ProgramEvent::call) {
    const auto [table, is_new] = allocators_.try_emplace(&module);
    if (is_new) table->second = allocators_in(module);
    return *(known = &allocator(event, table->second.at(address), module.architecture()));
  }
  const symbols::Symbol* around = module.function_at(address);
  symbols::Symbol entry = around != nullptr ? *around : symbols::Symbol{};
  entry.address = address;
  const symbols::Prototype usual{address, symbols::conventional_arguments(module.architecture()), true};
  return *(known = &call(event, module.prototype_of(entry).value_or(usual)));
}

const Site& Sites::inlined(size_t event, symbols::Module& module, std::string_view name, symbols::Vaddr address,
                           size_t copy) {
  const auto [table, is_new] = inlined_.try_emplace({event, &module});
  for (const symbols::Prototype& prototype :
       is_new ? module.inlined_prototypes(name) : std::vector<symbols::Prototype>()) {
    table->second[prototype.entry].push_back(&call(event, prototype));
  }
  std::vector<const Site*>& copies = table->second[address];
  while (copies.size() <= copy) copies.push_back(&call(event, {address}));
  return *copies[copy];
}

const Site& Sites::variable(size_t event, const std::optional<symbols::DataPart>& part) {
  const bool is_scalar =
      part && part->type.size <= 8 && (part->type.is_integer() || part->type.kind == ValueType::floating);
  const symbols::DataPart scalar = is_scalar ? *part : symbols::DataPart{};
  const Site*& known = variables_[{event, scalar.type.name, scalar.first_bit, scalar.bits}];
  if (known != nullptr) return *known;
  const Site* untyped = is_scalar ? &variable(event, std::nullopt) : nullptr;
  Site& site = start(Site::access, event);
  site.untyped = untyped;
  site.size = scalar.bits != 0 ? scalar.size : scalar.type.size;
  site.signature.is_declared = is_scalar;
  for (const Slot slot : {Slot::old_value, Slot::new_value}) {
    if (is_scalar) add_field(site, slot, "", scalar.type);
    Extension& extension = site.extensions[index_of(slot)];
    if (scalar.bits != 0) extension = {scalar.bits, extension.is_signed, scalar.first_bit};
  }
  return *(known = &finish(site));
}

const Site& Sites::syscall(size_t event, long number) {
  const Site*& known = syscalls_[event];
  if (known != nullptr) return *known;
  Site& site = start(Site::syscall, event);
  describe_syscall(process::syscall_name(number), !job_.values.is_replay, site);
  return *(known = &finish(site));
}

const std::map<symbols::Vaddr, const Site*>& Sites::escapes(symbols::Module& module) {
  const auto [table, is_new] = escapes_.try_emplace(&module);
  if (!is_new) return table->second;
  for (const auto& [address, kind] : escapes_in(module)) {
    // Where a longjmp leads is in memory.
    const InlineNeeds wanted = kind == Site::long_jump ? needs::stop : needs::log;
    table->second[address] =
        &sites_.emplace_back(Site{.kind = kind, .event = first_awaiting_.value_or(0), .needs = wanted});
  }
  return table->second;
}

void Sites::check_names() {
  if (std::exchange(are_names_checked_, true)) return;
  std::vector<trace::Signature> signatures;
  signatures.reserve(sites_.size() + job_.events.size());
  for (const Site& site : sites_) signatures.push_back(site.signature);
  // An IFUNC has no site until its resolver has run.
  for (const auto& event : job_.events) {
    signatures.push_back({.slots = slots_of_event(event), .is_declared = true});
  }
  query_.check_names(signatures);
}

}  // namespace tally::pmu::values
