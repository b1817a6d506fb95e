#include "events/resolver.h"

#include <linux/perf_event.h>

#include <algorithm>

#include "core/error.h"
#include "core/suggest.h"
#include "core/text.h"
#include "events/breakpoint_events.h"
#include "events/builtin_events.h"
#include "events/libpfm_events.h"
#include "events/tracepoints.h"

namespace tally::events {
namespace {

constexpr int alias_depth_limit = 8;

void apply_modifiers(const Modifiers& modifiers, Encoding& encoding, const std::string& name) {
  if (modifiers.chooses_mode()) {
    if (encoding.unfiltered && modifiers.user != modifiers.kernel) {
      throw Error(fmt::format("{}: the PMU {} cannot tell user mode from the kernel", name, encoding.pmu),
                  "leave out the modifier");
    }
    if (happens_in_kernel(encoding) && !modifiers.kernel) {
      throw Error(name + " would count nothing, since this event happens only in the kernel", "leave out the 'u'");
    }
    encoding.user = modifiers.user;
    encoding.kernel = modifiers.kernel;
    encoding.kernel_if_allowed = false;
  }
  if (modifiers.precise != 0 || modifiers.most_precise) {
    encoding.precise = std::max(encoding.precise, modifiers.precise);
    encoding.most_precise = modifiers.most_precise;
  }
}

void apply_modifiers(const Modifiers& modifiers, Event& event) {
  if (event.encodings.empty() && event.program && modifiers != Modifiers{}) {
    throw Error(event.name + ": a program-level event takes no modifiers", "leave them out");
  }
  for (Encoding& encoding : event.encodings) apply_modifiers(modifiers, encoding, event.name);
  for (Encoding& encoding : event.subtracted) apply_modifiers(modifiers, encoding, event.name);
  event.pinned |= modifiers.pinned;
  // Only perf_event_open sees the kernel, or knows what a precise sample is.
  if (modifiers.kernel || modifiers.precise != 0 || modifiers.most_precise) {
    event.portable.reset();
    event.program.reset();
  }
}

// The names that Intel's, AMD's and Arm's lists give to the events that the kernel has no generic name for.
std::vector<std::string_view> vendor_names(Portable portable) {
  switch (portable) {
    case Portable::taken_branches: return {"BR_INST_RETIRED:NEAR_TAKEN"};
    case Portable::calls: return {"BR_INST_RETIRED:NEAR_CALL"};
    case Portable::returns: return {"BR_INST_RETIRED:NEAR_RETURN", "RETIRED_NEAR_RETURNS", "BR_RETURN_RETIRED"};
    default: return {};
  }
}

std::optional<Event> parse_raw_code(std::string_view lower_name) {
  if (!lower_name.starts_with('r')) return std::nullopt;
  const std::optional<uint64_t> code = parse_unsigned(lower_name.substr(lower_name.starts_with("r0x") ? 3 : 1), 16);
  if (!code) return std::nullopt;
  return Event{.encodings = {{.type = PERF_TYPE_RAW, .config = *code}}};
}

}  // namespace

Resolver::Resolver(const host::Source& source, std::string_view cpu_model)
    : source_(source), sysfs_(source), foreign_(!cpu_model.empty()) {
  if (!foreign_) return;
  libpfm_models_.emplace();
  if (libpfm::has_model(cpu_model)) {
    libpfm_models_->push_back(to_lower(cpu_model));
    const auto core = std::ranges::find(all_cores(), libpfm_models_->front(), &Core::libpfm_pmu);
    if (core != all_cores().end()) foreign_core_ = &*core;
    return;
  }
  foreign_core_ = &find_core(cpu_model);
  if (libpfm::has_model(foreign_core_->libpfm_pmu)) libpfm_models_->push_back(foreign_core_->libpfm_pmu);
}

Event Resolver::resolve(std::string_view text) {
  if (std::optional<ProgramEvent> program = parse_program_event(text)) {
    if (program->subject.empty()) {
      throw Error(fmt::format("'{}' needs a name after the colon", text), "see 'tally events program'");
    }
    return {.name = fmt::format("{}:{}", to_string(program->kind), program->subject), .program = std::move(program)};
  }
  std::string_view name = text;
  const Modifiers modifiers = strip_modifiers(name);
  Event event = resolve_name(name);
  // A "name" term is the whole name.
  if (event.name.empty()) event.name = text;
  if (event.name == to_lower(name)) event.name += text.substr(name.size());
  apply_modifiers(modifiers, event);
  return event;
}

Event Resolver::resolve_name(std::string_view name) {
  if (is_breakpoint_name(name)) return parse_breakpoint(name);
  if (name.find('/') != std::string_view::npos) return sysfs_.parse(name);
  const std::string lower_name = to_lower(name);
  std::optional<Event> event = find_builtin(lower_name);
  if (!event) {
    // The last that applies is the most specific.
    const auto alias = std::find_if(aliases().rbegin(), aliases().rend(), [&](const Alias& candidate) {
      return candidate.name == lower_name && is_for_this_cpu(candidate);
    });
    if (alias != aliases().rend()) event = resolve_alias(*alias);
  }
  if (!event && (event = parse_raw_code(lower_name))) event->encodings = on_every_core(event->encodings.front());
  if (!event) event = find_memory_event(lower_name);
  if (event) {
    event->name = lower_name;
    return *event;
  }
  if (!foreign_) event = sysfs_.find(lower_name);
  if (!event) event = find_tracepoint(source_, name);
  if (!event) event = find_in_libpfm(name);
  if (!event) reject_unknown(name);
  return *event;
}

Event Resolver::resolve_alias(const Alias& alias) {
  const int depth = alias_depth_;
  if (depth == alias_depth_limit) {
    throw Error(fmt::format("it leads back to itself, or through more than {} others", alias_depth_limit));
  }
  try {
    ++alias_depth_;
    const std::vector<ListedEvent> listed = split_event_list(alias.event);
    if (listed.size() != 1) throw Error("it must stand for just one event", "give each event a name of its own");
    Event event = resolve(listed.front().text);
    alias_depth_ = depth;
    return event;
  } catch (const Error& error) {
    alias_depth_ = depth;
    if (depth != 0) throw;
    throw Error(fmt::format("{}: '{}': {}", alias.place, alias.name, error.what()), error.remedy());
  }
}

std::optional<Event> Resolver::find_builtin(const std::string& lower_name) {
  std::optional<Event> event = find_builtin_event(lower_name);
  if (!event) return std::nullopt;
  if (event->encodings.empty()) {
    encode_branch_event(*event);
  } else if (event->encodings.front().type != PERF_TYPE_SOFTWARE) {
    event->encodings = on_every_core(best_encoding(*event));
  }
  return event;
}

// Of a hardware event that the kernel has a generic name for.
Encoding Resolver::best_encoding(const Event& event) {
  if (event.portable != Portable::branches) return event.encodings.front();
  std::optional<uint64_t> code;
  if (foreign_core_ != nullptr && foreign_core_->ticks && foreign_core_->ticks->counts == Portable::branches) {
    code = foreign_core_->ticks->config;
  } else if (!foreign_ && !sysfs_.core_pmus().empty()) {
    code = raw_code_of(Portable::branches, cpu().groups.front().id);
  }
  return code ? raw_encoding(*code) : event.encodings.front();
}

std::optional<Event> Resolver::find_memory_event(const std::string& lower_name) {
  const bool any_kind = lower_name == "mem-samples";
  if (!any_kind && lower_name != "mem-loads" && lower_name != "mem-stores") return std::nullopt;
  if (std::optional<Event> event = sysfs_.find(any_kind ? "mem-loads" : lower_name)) return event;
  const bool has_ibs = source_.read_number("/sys/bus/event_source/devices/ibs_op/type").has_value();
  if (has_ibs && any_kind) return sysfs_.parse("ibs_op/cnt_ctl=1/");
  return Event{.why_no_encoding = has_ibs ? "IBS samples operations of every kind, as the event mem-samples"
                                          : "the PMU offers neither PEBS nor IBS, which sample memory accesses"};
}

void Resolver::encode_branch_event(Event& event) {
  event.why_no_encoding = "no hardware event of this CPU is known to count just that";
  // Looking further would be wasted on every default `tally stat` in a virtual machine.
  if (!foreign_ && sysfs_.core_pmus().empty()) return;
  // `allocations` has no encoding either, and is no kind of branch.
  if (!event.portable) return;
  if (event.portable == Portable::ticks || event.portable == Portable::cond_branches) return encode_ticks(event);
  for (const std::string_view name : vendor_names(event.portable.value())) {
    try {
      if (const std::optional<Event> found = find_in_libpfm(name)) event.encodings = found->encodings;
    } catch (const Error&) {
      continue;  // this CPU has the event, without that unit mask
    }
  }
}

void Resolver::encode_ticks(Event& event) {
  const bool as_ticks = event.portable == Portable::ticks;
  event.pinned = as_ticks;
  const Core* core = foreign_core_;
  if (!foreign_) {
    event.encodings = ticks_encodings(cpu(), as_ticks ? std::nullopt : event.portable);
    if (!event.encodings.empty() || cpu().groups.size() != 1) return;
    core = look_up_cpu(cpu().groups.front().id).core();
  }
  if (core == nullptr || !core->ticks || (!as_ticks && core->ticks->counts != event.portable)) return;
  event.encodings = {raw_encoding(core->ticks->config)};
  if (core->ticks->minus) event.subtracted = {raw_encoding(*core->ticks->minus)};
}

std::optional<Event> Resolver::find_in_libpfm(std::string_view name) {
  std::vector<std::string> models = libpfm_models();
  bool present = true;
  if (const size_t mark = name.find("::"); mark != std::string_view::npos) {
    const std::string model = to_lower(name.substr(0, mark));
    present = foreign_ || std::ranges::count(models, model) != 0;
    models = {model};
    name.remove_prefix(mark + 2);
  }
  for (const std::string& model : models) {
    const std::optional<libpfm::Match> match = libpfm::encode(model, name);
    if (!match) continue;
    // The same code means another event on another CPU.
    if (!present) return Event{.why_no_encoding = fmt::format("it is an event of {}, which this CPU is not", model)};
    const host::Pmu* pmu = foreign_ ? nullptr : sysfs_.pmu_of_type(match->encoding.type);
    if (pmu == nullptr) return Event{.encodings = {match->encoding}};
    Encoding encoding = match->of_core ? match->encoding : sysfs_.blank_encoding(*pmu);
    if (match->of_core) encoding.cpus = pmu->cpus;
    encoding.config = match->encoding.config;
    encoding.config1 = match->encoding.config1;
    return Event{.encodings = {encoding}};
  }
  return std::nullopt;
}

// A hybrid CPU has a PMU for each kind of core, and each counts only while the thread is on its kind.
std::vector<Encoding> Resolver::on_every_core(const Encoding& encoding) const {
  const std::vector<host::Pmu> cores = sysfs_.core_pmus();
  if (foreign_ || cores.size() < 2) return {encoding};
  std::vector<Encoding> all;
  for (const host::Pmu& pmu : cores) {
    Encoding& one = all.emplace_back(encoding);
    one.pmu = pmu.name;
    one.cpus = pmu.cpus;
    if (encoding.type == PERF_TYPE_RAW) {
      one.type = pmu.type;
    } else {
      one.config |= uint64_t{pmu.type} << PERF_PMU_TYPE_SHIFT;
    }
  }
  return all;
}

void Resolver::reject_unknown(std::string_view name) {
  const std::string_view stem = name.substr(0, name.find(':'));
  if (stem != name && find_builtin_event(to_lower(stem)) && to_lower(stem) != "calls") {
    throw Error(fmt::format("'{}' has an unknown modifier", name), "the modifiers are u, k, p, pp, ppp, P and D");
  }
  std::vector<std::string> names;
  for (const Listing& listing : list()) {
    if (!listing.is_template) names.push_back(listing.name);
    if (listing.source != "program" || stem == name) continue;
    names.push_back(listing.name.substr(0, listing.name.find(':')).append(name.substr(stem.size())));
  }
  std::string otherwise = "see 'tally events'";
  if (stem != name && !tracepoints_visible(source_)) {
    otherwise += "; a tracepoint needs read access to tracefs (mount -t tracefs none /sys/kernel/tracing, as root)";
  }
  throw Error(fmt::format("unknown event '{}'", name), suggest(name, names, otherwise));
}

std::vector<Event> Resolver::resolve_lists(std::span<const std::string> lists) {
  std::vector<Event> events;
  int groups = 0;
  for (const std::string& list : lists) {
    const int earlier_groups = groups;
    for (const ListedEvent& listed : split_event_list(list)) {
      Event event = resolve(listed.text);
      if (listed.group != 0) groups = event.group = earlier_groups + listed.group;
      const auto same = std::ranges::find(events, event.name, &Event::name);
      if (same != events.end() && (same->group != event.group || same->encodings != event.encodings)) {
        throw Error(fmt::format("two different counters would both be named {}", event.name),
                    "list the event once, or name each as in cpu/event=0x3c,name=other/");
      }
      if (same == events.end()) events.push_back(std::move(event));
      if (events.size() > event_count_limit) throw Error(fmt::format("there are over {} events", event_count_limit));
    }
  }
  return events;
}

std::vector<Listing> Resolver::list() {
  std::vector<Listing> all = list_builtin_events();
  const auto add = [&all](const std::vector<Listing>& more) { all.insert(all.end(), more.begin(), more.end()); };
  add({{"mem-loads", "memory", "Loads, sampled by PEBS with their address, latency and source"},
       {"mem-stores", "memory", "Stores, sampled by PEBS with their address"},
       {"mem-samples", "memory", "mem-loads on Intel; on AMD, operations of every kind, sampled by IBS"}});
  for (const Alias& alias : aliases()) {
    if (!is_for_this_cpu(alias)) continue;
    std::erase_if(all, [&](const Listing& listing) { return listing.name == alias.name; });
    all.push_back({alias.name, "user", alias.description.empty() ? alias.event : alias.description});
  }
  if (!foreign_) add(sysfs_.list());
  for (const std::string& model : libpfm_models()) {
    std::vector<Listing> of_model = libpfm::list(model);
    if (model != libpfm_models().front()) {
      for (Listing& listing : of_model) listing.name = fmt::format("{}::{}", model, listing.name);
    }
    add(of_model);
  }
  if (!foreign_) add(list_tracepoints(source_));
  return all;
}

const host::Cpu& Resolver::cpu() {
  if (!cpu_) cpu_ = host::read_cpu(source_);
  return *cpu_;
}

const std::vector<std::string>& Resolver::libpfm_models() {
  if (libpfm_models_) return *libpfm_models_;
  libpfm_models_.emplace();
  if (&source_ == &host::this_machine()) libpfm_models_ = libpfm::detected_models();
  // The library has no tables for the two kinds of core of a hybrid, and does not recognise every model that it could.
  const Core* core = cpu().groups.size() == 1 ? look_up_cpu(cpu().groups.front().id).core() : nullptr;
  if (core != nullptr && libpfm::has_model(core->libpfm_pmu) &&
      std::ranges::count(*libpfm_models_, core->libpfm_pmu) == 0) {
    libpfm_models_->push_back(core->libpfm_pmu);
  }
  return *libpfm_models_;
}

const std::vector<Alias>& Resolver::aliases() {
  if (!aliases_) aliases_ = load_user_aliases();
  return *aliases_;
}

bool Resolver::is_for_this_cpu(const Alias& alias) {
  if (alias.cpu.empty()) return true;
  // An id serves for a CPU that is newer than the table.
  if (const std::optional<host::CpuId> id = host::parse_cpu_id(to_lower(alias.cpu))) {
    if (foreign_) return foreign_core_ != nullptr && look_up_cpu(*id).core() == foreign_core_;
    return cpu().groups.front().id == *id;
  }
  try {
    return &find_core(alias.cpu) == (foreign_ ? foreign_core_ : look_up_cpu(cpu().groups.front().id).core());
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", alias.place, error.what()), error.remedy());
  }
}

}  // namespace tally::events
