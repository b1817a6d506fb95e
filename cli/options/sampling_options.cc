#include "cli/options/sampling_options.h"

#include "cli/options/target_options.h"
#include "core/error.h"
#include "core/scratch.h"

namespace tally::cli {
namespace {

constexpr uint64_t default_size_budget = 256'000'000;
constexpr uint64_t least_size_budget = 10'000;

}  // namespace

events::Period period_option(const std::string& text) {
  if (const std::optional<events::Period> period = events::parse_period(text)) return *period;
  throw Error(fmt::format("--period cannot be '{}'", text),
              "give a count above 0, such as 100k, or a time such as 1ms");
}

void SamplingOptions::declare(Options& options) {
  options.list("-e,--event", "EVENTS", event_lists_, "What to record, as a comma list (default: the config 'time')");
  options.text("-c,--period", "PERIOD", period_, "Record one event in so many or, for a clock, one in a time like 1ms");
  options.text("--config", "NAME", config_, "Sample as a named config says: see 'tally config list'");
  options.list("--counters", "EVENTS", counter_lists_, "Further events to read at each sample");
  declare_stack_depth(options);
  options.count("--stack-bytes", "N", settings_.stack_bytes,
                "How much stack each sample copies for unwinding; 0 follows frame pointers");
  options.count("--buffer-size", "BYTES", settings_.buffer_size, "The size of each CPU's sample buffer", 4096);
  options.count("--max-size", "BYTES", size_budget_,
                "Lengthen the period as the trace nears this size; 0 never does (default: 256M)");
}

void SamplingOptions::declare_for_replay(Options& options) {
  options.list("-e,--event", "EVENTS", event_lists_, "Write a trace of these events, given as a comma list");
  options.text("-c,--period", "PERIOD", period_, "Record one event in so many");
  options.text("--config", "NAME", config_, "Sample as a named config says, such as 'instructions'");
  declare_stack_depth(options);
}

void SamplingOptions::declare_stack_depth(Options& options) {
  options.count("--stack-depth", "N", stack_depth_, "The most frames to keep of a stack (default: 4096)", 1);
}

void SamplingOptions::declare_exact(Options& options) {
  options.choice("--exact", "", exact_, {"paths", "flat", "lines"},
                 "Count every instruction and call, by call path; --exact=flat leaves out the paths and is faster, "
                 "and --exact=lines keeps only your own calling line, for 'tally diff'");
}

void SamplingOptions::apply_exact(pmu::Job& job) const {
  if (!period_.empty() || !config_.empty() || !counter_lists_.empty()) {
    throw Error("--exact takes no samples, so it cannot be combined with -c, --config or --counters",
                "name the events to count with -e");
  }
  job.events = resolve_events(event_lists_.empty() ? std::vector<std::string>{"instructions"} : event_lists_);
  for (const events::Event& event : job.events) {
    if (event.portable) continue;
    throw Error(fmt::format("--exact cannot count {}", event.name),
                "it has instructions, branches, cond-branches, taken-branches, calls, returns and ticks; record "
                "other events in a run of their own");
  }
  job.periods.assign(job.events.size(), 1);
  using Exact = pmu::SoftwareSettings::Exact;
  job.software.exact = exact_ == "flat" ? Exact::flat : exact_ == "lines" ? Exact::lines : Exact::paths;
  if (exact_ == "lines") job.software.project_root = absolute_path(".");
}

void SamplingOptions::apply(pmu::Job& job) {
  job.will_record = true;
  if (exact()) return apply_exact(job);
  if (!config_.empty() && !event_lists_.empty()) {
    throw Error("--config cannot be combined with -e", "the config names its event; 'tally config new' makes another");
  }
  events::SamplingConfig config;
  if (event_lists_.empty()) config = events::find_sampling_config(config_.empty() ? "time" : config_);
  if (!period_.empty()) config.period = period_option(period_);
  config.counters.insert(config.counters.end(), counter_lists_.begin(), counter_lists_.end());
  pmu::set_sampled_events(config, event_lists_, job);

  if (!stack_depth_) stack_depth_ = config.stack_depth;
  if (!settings_.stack_bytes) settings_.stack_bytes = config.stack_bytes;
  settings_.size_budget = size_budget_.value_or(default_size_budget);
  if (stack_depth_ > events::stack_depth_limit) {
    throw Error(fmt::format("--stack-depth cannot be above {}", events::stack_depth_limit));
  }
  if (settings_.stack_bytes > events::stack_bytes_limit) {
    throw Error(fmt::format("--stack-bytes cannot be above {}", events::stack_bytes_limit),
                "the kernel copies no more; deeper stacks are marked as truncated");
  }
  if (settings_.buffer_size > (uint64_t{1} << 30)) throw Error("--buffer-size cannot be above 1G");
  if (settings_.size_budget != 0 && settings_.size_budget < least_size_budget) {
    throw Error("--max-size is too small for any trace", "give a number of bytes from 10k up, such as 50M");
  }
  job.perf = &settings_;
}

pmu::RecorderOptions SamplingOptions::recorder_options() const {
  return {.depth_limit = stack_depth_.value_or(symbols::default_depth_limit)};
}

}  // namespace tally::cli
