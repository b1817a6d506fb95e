#include "pmu/sampler/recording.h"

#include <linux/perf_event.h>
#include <sys/stat.h>

#include <algorithm>

#include "cli/options/target_options.h"
#include "cli/output/stat_output.h"
#include "core/error.h"
#include "core/escape.h"
#include "core/files.h"
#include "core/host/facts.h"
#include "core/log.h"
#include "core/text.h"
#include "events/syntax.h"
#include "pmu/perf/open_failure.h"

namespace tally::cli {
namespace {

constexpr uint64_t default_size_budget = 256'000'000;
constexpr uint64_t least_size_budget = 10'000;
constexpr uint64_t shortest_clock_period = 10'000;  // the kernel silently raises anything shorter to this

bool counts_time(const events::Event& event) { return event.unit == "ns"; }

uint64_t default_period(const events::Event& event) {
  if (counts_time(event)) return event.wall_clock ? 20'000'000 : 1'000'000;
  const bool frequent =
      event.portable || (!event.encodings.empty() && pmu::perf::is_hardware(event.encodings.front().type));
  if (!frequent) return 1;
  const events::Encoding* first = event.encodings.empty() ? nullptr : &event.encodings.front();
  const bool cycles = first != nullptr && first->type == PERF_TYPE_HARDWARE &&
                      (first->config & PERF_HW_EVENT_MASK) == PERF_COUNT_HW_CPU_CYCLES;
  return cycles ? 1'000'000 : 100'000;
}

uint64_t period_for(const events::Event& event, std::optional<events::Period> period) {
  if (!period) return default_period(event);
  if (period->is_time && !counts_time(event)) {
    throw Error(fmt::format("the period of {} cannot be a time", event.name), "give a number of events, such as 1000");
  }
  if (counts_time(event) && period->value < shortest_clock_period) {
    throw Error(fmt::format("a period of {} ns is too short for {}", period->value, event.name),
                "give a time of 10us or more, such as -c 1ms");
  }
  return period->value;
}

// A config's mode is a modifier on each of its events.
std::vector<std::string> in_mode(std::vector<std::string> lists, std::string_view letters) {
  for (std::string& list : lists) {
    if (letters.empty()) break;
    std::vector<std::string> names;
    for (const events::ListedEvent& event : events::split_event_list(list)) {
      const bool takes_modifiers = !events::parse_program_event(event.text);
      names.push_back(takes_modifiers ? events::with_modifiers(event.text, letters) : event.text);
    }
    list = join(names, ",");
  }
  return lists;
}

std::vector<std::string> command_of_process(Pid pid) {
  std::string line = try_read_file(fmt::format("/proc/{}/cmdline", pid)).value_or("");
  while (line.ends_with('\0')) line.pop_back();
  const std::vector<std::string_view> words = split(line, '\0');
  return {words.begin(), words.end()};
}

bool is_own_target(const pmu::Target& target) {
  if (!target.pid) return !target.whole_system;
  // A process that has changed its user, or may not be dumped, has files that are root's.
  struct stat status{};
  return !target.whole_system && ::stat(fmt::format("/proc/{}/maps", *target.pid).c_str(), &status) == 0 &&
         status.st_uid == ::geteuid();
}

}  // namespace

events::Period period_option(const std::string& text) {
  if (const std::optional<events::Period> period = events::parse_period(text)) return *period;
  throw Error(fmt::format("--period cannot be '{}'", text),
              "give a count above 0, such as 100k, or a time such as 1ms");
}

void set_sampled_events(const events::SamplingConfig& config, std::vector<std::string> lists, pmu::Job& job) {
  if (lists.empty()) lists = in_mode({config.event}, config.mode_letters());
  for (const events::Event& event : resolve_events(lists)) job.periods.push_back(period_for(event, config.period));
  for (const std::string& list : in_mode(config.counters, config.mode_letters())) lists.push_back(list);
  job.events = resolve_events(lists);
  job.periods.resize(job.events.size(), 0);
}

void SamplingOptions::declare(Options& options) {
  options.list("-e,--event", "EVENTS", event_lists_, "What to record, as a comma list (default: the config 'time')");
  options.text("-c,--period", "PERIOD", period_, "Record one event in so many or, for a clock, one in a time like 1ms");
  options.text("--config", "NAME", config_, "Sample as a named config says: see 'tally config list'");
  options.list("--counters", "EVENTS", counter_lists_, "Further events to read at each sample");
  options.count("--stack-depth", "N", stack_depth_, "The most frames to keep of a stack (default: 4096)", 1);
  options.count("--stack-bytes", "N", settings_.stack_bytes,
                "How much stack each sample copies for unwinding; 0 follows frame pointers");
  options.count("--buffer-size", "BYTES", settings_.buffer_size, "The size of each CPU's sample buffer", 4096);
  options.count("--max-size", "BYTES", size_budget_,
                "Lengthen the period as the trace nears this size; 0 never does (default: 256M)");
}

void SamplingOptions::declare_exact(Options& options) {
  options.choice("--exact", "", exact_, {"paths", "flat"},
                 "Count every instruction and call, by call path; --exact=flat leaves out the paths and is faster");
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
  job.software.exact = exact_ == "flat" ? pmu::SoftwareSettings::Exact::flat : pmu::SoftwareSettings::Exact::paths;
}

void SamplingOptions::apply(pmu::Job& job) {
  if (exact()) return apply_exact(job);
  if (!config_.empty() && !event_lists_.empty()) {
    throw Error("--config cannot be combined with -e", "the config names its event; 'tally config new' makes another");
  }
  events::SamplingConfig config;
  if (event_lists_.empty()) config = events::find_sampling_config(config_.empty() ? "time" : config_);
  if (!period_.empty()) config.period = period_option(period_);
  config.counters.insert(config.counters.end(), counter_lists_.begin(), counter_lists_.end());
  set_sampled_events(config, event_lists_, job);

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

std::vector<std::string> recording_engines(const EngineOptions& engines, pmu::Job job) {
  // Engines know a job that records by its recorder.
  trace::Writer nowhere("/dev/null", {});
  pmu::Recorder recorder(nowhere);
  job.recorder = &recorder;
  return engines.check(job);
}

trace::Header make_trace_header(const pmu::Job& job, std::span<const std::string> engines) {
  trace::Header header{.command = job.target.pid ? command_of_process(*job.target.pid) : job.target.command.arguments,
                       .host = host::to_key_values(host::read_facts()),
                       .cpus = pmu::perf::read_topology()};
  if (job.software.exact == pmu::SoftwareSettings::Exact::flat) header.content = trace::Content::exact_flat;
  if (job.software.exact == pmu::SoftwareSettings::Exact::paths) header.content = trace::Content::exact_paths;
  if (job.target.pid || job.target.whole_system) header.notes.push_back("recorded " + describe_target(job.target));
  for (size_t i = 0; i < job.events.size(); ++i) {
    const events::Event& event = job.events[i];
    header.events.push_back({.name = event.name,
                             .encoding = events::describe_encodings(event),
                             .period = i < job.periods.size() ? job.periods[i] : 1,
                             .unit = counts_time(event) ? trace::Unit::nanoseconds : trace::Unit::count,
                             .engine = i < engines.size() ? engines[i] : ""});
  }
  return header;
}

Recording::Recording(const std::string& path, trace::Header header, pmu::Job& job, const pmu::RecorderOptions& options)
    : events_(job.events), writer_(path, std::move(header)), recorder_(writer_, options) {
  if (is_own_target(job.target)) writer_.allow_sharing();
  job.recorder = &recorder_;
  job.observers.insert(job.observers.begin(), {&recorder_, this});
}

Recording::~Recording() {
  const bool worth_keeping =
      started_ && (recorder_.samples() != 0 || writer_.header().content != trace::Content::samples);
  try {
    if (!finished_ && !worth_keeping) writer_.discard();
  } catch (const Error& error) {
    log_line(error.what());
  }
}

std::string Recording::finish(const pmu::Measurement& measurement) {
  finished_ = true;
  const trace::Summary summary = recorder_.finish(measurement);
  const Palette palette = Palette::for_descriptor(STDERR_FILENO);
  std::vector<pmu::Count> counts;
  counts.reserve(summary.totals.size());
  for (const trace::EventTotal& total : summary.totals) {
    counts.push_back({total.total, total.quality, total.engine, total.lost, total.note});
  }
  const uint64_t samples = recorder_.samples();
  const std::string what = writer_.header().content != trace::Content::samples
                               ? "an exact profile"
                               : fmt::format("{} sample{}", group_digits(samples), samples == 1 ? "" : "s");
  std::string text =
      fmt::format("\nWrote {} to {} ({} bytes):\n\n", what, palette(Style::bold, printable(writer_.path())),
                  group_digits(writer_.bytes_written()));
  text += format_counts(events_, counts, palette) + "\n";
  std::vector<std::string> notes = summary.notes;
  if (const uint64_t cut = recorder_.truncated_samples(); cut != 0) {
    notes.push_back(fmt::format("{} of the stacks ({:.1f}%) are cut short, and show under [truncated]",
                                group_digits(cut), 100.0 * static_cast<double>(cut) / static_cast<double>(samples)));
  }
  return text + format_notes(notes, palette) +
         fmt::format("See it with: tally report {}\n", printable(quote_shell(writer_.path())));
}

}  // namespace tally::cli
