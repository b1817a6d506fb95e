#include "pmu/measure.h"

#include <algorithm>
#include <ranges>

#include "core/clock.h"
#include "core/error.h"
#include "core/log.h"
#include "core/text.h"
#include "pmu/conditions.h"
#include "pmu/inline_events.h"
#include "pmu/marked_programs.h"
#include "pmu/modelled_alternative.h"
#include "pmu/perf/settings.h"
#include "pmu/untraced_driver.h"

namespace tally::pmu {
namespace {

// Calls, writes, system calls and signals are the same however the program is run. Time, faults and hardware events
// are not.
bool survives_instrumentation(const events::Event& event) {
  return event.program && event.program->kind != events::ProgramEvent::page_fault;
}

bool is_allowed(const Engine& engine, const Job& job) { return job.engine == "auto" || job.engine == engine.name(); }

// --engine chooses among the engines that count. It leaves program-level events to the one that has them.
bool may_use(const Engine& engine, const Job& job, const events::Event& event) {
  if (event.portable && job.software.needs_translation()) return engine.serves_software_settings();
  return is_allowed(engine, job) || (event.program && engine.probes_program());
}

const Engine* choose_engine(const Job& job, size_t index, const Toolkit& toolkit) {
  const events::Event& event = job.events[index];
  const Engine* best = nullptr;
  Quality best_quality{};
  std::vector<std::string> reasons;
  std::string remedy;
  for (const auto& engine : toolkit.engines) {
    if (!may_use(*engine, job, event) || (best != nullptr && best_quality == Quality::exact)) continue;
    const Offer offer = engine->offer(job, index);
    if (!offer.reason.empty()) explain("{}: {} engine: {}", event.name, engine->name(), offer.reason);
    if (offer.quality && (best == nullptr || *offer.quality < best_quality)) {
      best = engine.get();
      best_quality = *offer.quality;
    }
    if (!offer.reason.empty() && std::ranges::count(reasons, offer.reason) == 0) reasons.push_back(offer.reason);
    if (remedy.empty()) remedy = offer.remedy;
  }
  if (best != nullptr) {
    explain("{}: using the {} engine ({})", event.name, best->name(), to_string(best_quality));
    return best;
  }
  if (reasons.empty()) {
    reasons.push_back(job.engine == "auto" ? "no engine has it here"
                                           : fmt::format("the {} engine does not have it here", job.engine));
  }
  if (const std::string hint = modelled_alternative(job, index, toolkit); !hint.empty()) {
    remedy = remedy.empty() ? hint : fmt::format("{}; or {}", hint, remedy);
  }
  throw Error(fmt::format("cannot {} {}: {}", job.records() ? "record" : "count", event.name, join(reasons, "; ")),
              remedy.empty() ? "see 'tally events' for what each engine has on this host" : remedy);
}

const Engine* translating_engine(const Toolkit& toolkit) {
  const auto found = std::ranges::find_if(toolkit.engines, &Engine::serves_software_settings);
  return found == toolkit.engines.end() ? nullptr : found->get();
}

// Whether the job is to find calls, lines or accesses in a program that it launches, and nothing that translating the
// program would change.
bool suits_inline_events(const Job& job) {
  const auto is_found_inline = [](const events::Event& event) {
    using Kind = events::ProgramEvent::Kind;
    return event.program->kind != Kind::syscall && event.program->kind != Kind::signal;
  };
  return host_has_inline_events && !job.target.pid && !job.target.whole_system &&
         std::ranges::all_of(job.events, survives_instrumentation) && std::ranges::any_of(job.events, is_found_inline);
}

// The one that runs the program, if any. It may have no event to supply.
const Engine* software_engine(const Job& job, const std::vector<const Engine*>& engines, const Toolkit& toolkit) {
  const Engine* const translator = translating_engine(toolkit);
  const bool is_named = translator != nullptr && job.engine == translator->name() && suits_inline_events(job);
  if (translator != nullptr && (job.software.needs_translation() || is_named)) return translator;
  const auto found = std::ranges::find_if(engines, &Engine::is_software);
  return found == engines.end() ? nullptr : *found;
}

// Whether a software engine could take over the whole job from the hardware, and the user has asked for neither.
bool is_free_to_instrument(const Job& job) {
  const bool needs_perf =
      job.perf != nullptr && (job.perf->per_cpu || job.perf->interval != 0 || job.perf->trace_threads);
  const bool launches = !job.target.pid && !job.target.whole_system;
  return job.engine == "auto" && launches && !job.records() && !needs_perf &&
         std::ranges::all_of(
             job.events, [](const events::Event& event) { return event.portable || survives_instrumentation(event); });
}

// The software engine that is to run a program for the sake of its region markers. Null if there is no need.
const Engine* engine_for_markers(const Job& job, const Toolkit& toolkit) {
  const size_t index = std::ranges::find_if(job.events, [](const auto& event) { return event.portable.has_value(); }) -
                       job.events.begin();
  if (index == job.events.size() || !is_free_to_instrument(job)) return nullptr;
  const std::optional<std::string> file = find_marked_file(files_run_by(job.target.command));
  for (const auto& engine : toolkit.engines) {
    if (!file || !engine->is_software() || !engine->offer(job, index).quality) continue;
    explain("{} marks regions, so the {} engine counts instead", *file, engine->name());
    return engine.get();
  }
  return nullptr;
}

// Labels the figures that include our own work in the program.
void mark_disturbed(const Job& job, const std::vector<const Engine*>& engines, const Engine* software, bool has_probes,
                    Measurement& result) {
  if (software == nullptr && !has_probes) return;
  for (size_t i = 0; i < engines.size(); ++i) {
    if (engines[i]->is_software() || survives_instrumentation(job.events[i])) continue;
    if (software == nullptr && engines[i]->probes_program()) continue;
    Count& count = result.counts[i];
    count.quality = worse(count.quality, Quality::estimated);
    if (!count.note.empty()) count.note += "; ";
    count.note += fmt::format("includes the work of the {} engine; measure it in a run of its own",
                              software != nullptr ? software->name() : "ptrace");
  }
}

}  // namespace

std::vector<const Engine*> choose_engines(const Job& job, const Toolkit& toolkit) {
  const bool can_translate = std::ranges::any_of(toolkit.engines, [&](const auto& engine) {
    return engine->serves_software_settings() && is_allowed(*engine, job);
  });
  if (job.software.needs_translation() && (!can_translate || job.target.pid || job.target.whole_system)) {
    throw Error(
        "exact profiles, regions by function, deterministic runs and replay need the translate engine, and a command "
        "for it to launch",
        "leave out --engine, -p and -a");
  }
  std::vector<const Engine*> engines;
  engines.reserve(job.events.size());
  for (size_t i = 0; i < job.events.size(); ++i) engines.push_back(choose_engine(job, i, toolkit));

  const Engine* software = software_engine(job, engines, toolkit);
  if (software == nullptr) software = engine_for_markers(job, toolkit);
  for (size_t i = 0; software != nullptr && i < engines.size(); ++i) {
    // A hardware counter would count the software engine's work too.
    if (software->offer(job, i).quality) engines[i] = software;
    const bool second_driver = engines[i]->is_software() && engines[i] != software;
    const bool false_stacks = job.records() && !engines[i]->is_software() && !survives_instrumentation(job.events[i]);
    if (!second_driver && !false_stacks) continue;
    throw Error(
        fmt::format("cannot measure {} while the {} engine runs the program", job.events[i].name, software->name()),
        "measure it in a run of its own");
  }
  return engines;
}

Measurement measure(const Job& job, const Toolkit& toolkit) {
  const std::vector<const Engine*> engines = choose_engines(job, toolkit);
  const Engine* software = software_engine(job, engines, toolkit);
  Measurement result;
  result.counts.resize(engines.size());
  Observers observers;
  for (Observer* observer : job.observers) observers.add(*observer);

  std::vector<std::unique_ptr<Meter>> meters;
  Driver* driver = nullptr;
  for (const auto& engine : toolkit.engines) {
    std::vector<size_t> indices;
    for (size_t i = 0; i < engines.size(); ++i) {
      if (engines[i] != engine.get()) continue;
      indices.push_back(i);
      result.counts[i].engine = engine->name();
    }
    if (indices.empty() && engine.get() != software) continue;
    Meter& meter = *meters.emplace_back(engine->meter(job, std::move(indices)));
    observers.add(meter);
    if (meter.driver() != nullptr) driver = meter.driver();
  }
  const Interest interest = observers.interest();
  UntracedDriver untraced;
  if (driver == nullptr) driver = interest.needs_tracer() ? toolkit.tracing_driver.get() : &untraced;

  // Events that turn out to be frequent are cheaper in the translator, which stands by.
  Successor* successor = nullptr;
  const Engine* const translator = translating_engine(toolkit);
  if (software == nullptr && translator != nullptr && job.engine == "auto" && suits_inline_events(job)) {
    successor = meters.emplace_back(translator->meter(job, {}))->successor(observers);
  }

  if (software != nullptr && toolkit.before_software_run) toolkit.before_software_run(job, *software);
  const uint64_t start = monotonic_now();
  result.exit_status =
      successor != nullptr ? driver->run_before(*successor, job.target, observers) : driver->run(job.target, observers);
  result.wall_time = monotonic_now() - start;
  observers.finished();
  // The slowest engine comes last, and has the best claim on the order and names of the threads.
  for (const auto& meter : std::views::reverse(meters)) meter->read(result);
  mark_disturbed(job, engines, software, interest.code && std::ranges::any_of(engines, &Engine::probes_program),
                 result);
  add_default_conditions(job.target, result);
  return result;
}

}  // namespace tally::pmu
