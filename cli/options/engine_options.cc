#include "cli/options/engine_options.h"

#include <utility>

#include "core/log.h"
#include "pmu/engines.h"
#include "pmu/tracing/cache_geometry.h"
#include "virt-checks/trust.h"

namespace tally::cli {
namespace {

// Single-stepping is so slow that a user who has not asked for it would take it for a hang.
void announce_stepping(const pmu::Job& job, const pmu::Engine& engine, const pmu::Engine& hardware) {
  static bool announced = false;
  if (job.engine != "auto" || engine.name() != "step" || std::exchange(announced, true)) return;
  std::string why = "the program marks regions";
  for (size_t i = job.events.size(); i-- > 0;) {
    const pmu::Offer offer = job.events[i].portable ? hardware.offer(job, i) : pmu::Offer{};
    if (!offer.reason.empty()) why = fmt::format("of {}: {}", job.events[i].name, offer.reason);
  }
  log_line(fmt::format("single-stepping the program, which is thousands of times slower, because {}", why));
}

}  // namespace

pmu::Toolkit default_toolkit() {
  pmu::Toolkit toolkit;
  toolkit.engines.push_back(pmu::make_perf_engine(checks::judge_hardware));
  toolkit.engines.push_back(pmu::make_ptrace_engine());
  toolkit.engines.push_back(pmu::make_timer_engine());
  toolkit.engines.push_back(
      pmu::make_translate_engine(pmu::translate::decode_by_zydis, pmu::translate::accesses_by_zydis));
  toolkit.engines.push_back(pmu::make_step_engine());
  toolkit.tracing_driver = pmu::make_ptrace_driver();
  toolkit.before_software_run = [&hardware = *toolkit.engines.front()](const pmu::Job& job, const pmu::Engine& engine) {
    announce_stepping(job, engine, hardware);
  };
  return toolkit;
}

void EngineOptions::declare(Options& options) {
  options.choice("--engine", "ENGINE", engine_, {"auto", "perf", "ptrace", "translate", "step"},
                 "What does the counting");
  options.list("--region", "FUNC", regions_,
               "Also count this function apart, with all that it calls; or each that matches a glob");
  options.text("--model", "CACHES", model_, "The caches of the model-* events, as in l1d=48K/12,ll=2M/16,line=64");
  options.flag("--no-cache", no_cache_, "Neither read nor write the translation cache");
}

void EngineOptions::apply(pmu::Job& job) const {
  job.engine = engine_;
  job.software.regions.insert(job.software.regions.end(), regions_.begin(), regions_.end());
  if (!model_.empty()) job.software.model = to_string(pmu::parse_cache_geometry(model_));
  if (no_cache_) job.software.use_cache = false;
}

std::vector<std::string> EngineOptions::check(pmu::Job job) const {
  apply(job);
  const pmu::Toolkit toolkit = default_toolkit();
  std::vector<std::string> names;
  for (const pmu::Engine* engine : pmu::choose_engines(job, toolkit)) names.emplace_back(engine->name());
  return names;
}

pmu::Measurement EngineOptions::measure(pmu::Job job) const {
  apply(job);
  return pmu::measure(job, default_toolkit());
}

}  // namespace tally::cli
