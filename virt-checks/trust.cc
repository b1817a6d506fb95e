#include "virt-checks/trust.h"

#include <algorithm>

#include "core/error.h"
#include "core/files.h"
#include "core/log.h"
#include "core/text.h"
#include "core/version.h"
#include "pmu/counters/perf_machine.h"
#include "virt-checks/examine.h"

namespace tally::checks {
namespace {

// One line for each event: its key, the quality or "none", the reason and the remedy, with tabs between. The first line
// names the boot and the version, and the file is started again when either changes.
class JudgementCache {
 public:
  JudgementCache() : heading_(fmt::format("tally {} boot {}\n", version(), host::read_kernel().boot_id)) {
    directory_ = heading_.ends_with("boot \n") ? std::nullopt : cache_directory();
    if (directory_) text_ = try_read_file(path()).value_or("");
    if (!text_.starts_with(heading_)) text_ = heading_;
  }

  std::optional<pmu::Offer> find(std::string_view key) const {
    for (const std::string_view line : split(text_, '\n')) {
      const std::vector<std::string_view> fields = split(line, '\t');
      if (fields.size() != 4 || fields[0] != key || (fields[1] != "none" && !parse_quality(fields[1]))) continue;
      return pmu::Offer{parse_quality(fields[1]), std::string(fields[2]), std::string(fields[3])};
    }
    return std::nullopt;
  }

  void add(std::string_view key, const pmu::Offer& offer) {
    if (!directory_) return;
    text_ += fmt::format("{}\t{}\t{}\t{}\n", key, offer.quality ? to_string(*offer.quality) : "none", offer.reason,
                         offer.remedy);
    try {
      make_directories(*directory_);
      write_file(path(), text_);
    } catch (const Error& error) {
      explain("the probes will run again next time: {}", error.what());
    }
  }

 private:
  std::string path() const { return *directory_ + "/counters"; }

  std::string heading_;
  std::optional<std::string> directory_;
  std::string text_;
};

// An allowed CPU of each kind.
std::vector<int> sample_of_cpus(const host::Cpu& cpu) {
  std::vector<int> sample;
  for (const host::CoreGroup& group : cpu.groups) {
    const auto first = std::ranges::find_first_of(group.cpus, cpu.allowed);
    if (first != group.cpus.end()) sample.push_back(*first);
  }
  std::ranges::sort(sample);
  return sample;
}

Subject subject_for(const events::Event& event, const host::CoreGroup& group) {
  const auto serving = [&](const std::vector<events::Encoding>& encodings) {
    const auto found = std::ranges::find_if(encodings, [&](const events::Encoding& each) {
      const bool names_pmu = group.pmu && (each.type == group.pmu->type || each.config >> 32 == group.pmu->type);
      return names_pmu || std::ranges::find_first_of(each.cpus, group.cpus) != each.cpus.end();
    });
    events::Encoding encoding = found != encodings.end() ? *found : encodings.front();
    encoding.precise = 0;
    return encoding;
  };
  Subject subject{event.name, serving(event.encodings), std::nullopt, *event.portable};
  if (!event.subtracted.empty()) subject.minus = serving(event.subtracted);
  if (subject.counts == events::Portable::ticks) subject.counts = tick_subjects(group).front().counts;
  return subject;
}

std::string key_for(const events::Event& event, const host::Cpu& cpu, const std::vector<int>& sample) {
  std::vector<std::string> parts;
  for (const int number : sample) {
    const Subject subject = subject_for(event, cpu.group_of(number));
    parts.push_back(fmt::format("{} {}:{:#x}:{:#x} {}", to_string(cpu.group_of(number).id), subject.event.type,
                                subject.event.config, subject.event.config1, describe_counts(subject.counts)));
  }
  // With one CPU, the probes cannot try moving between them.
  return join(parts, ", ") + (cpu.allowed.size() > sample.size() ? "" : ", pinned");
}

std::string summarise(const Finding& finding) {
  return finding.cause.empty() ? finding.evidence : fmt::format("{} ({})", finding.cause, finding.evidence);
}

// Another job may have taken the counters since the probes ran. The first two checks see that, in a millisecond or two.
pmu::Offer confirm(const pmu::Offer& known, Plan plan) {
  if (!known.quality) return known;
  plan.checks = plan.checks.first(2);
  const pmu::Offer now = offer_after(examine(*pmu::counters::make_perf_machine(), plan));
  return now.quality == Quality::exact ? known : now;
}

pmu::Offer judge_once_a_boot(const std::string& name, const std::string& key, const Plan& plan) {
  JudgementCache cache;
  if (const auto known = cache.find(key)) {
    explain("{}: the probes have already run in this boot", name);
    return confirm(*known, plan);
  }
  const Result result = examine(*pmu::counters::make_perf_machine(), plan);
  const Finding* obstacle = result.obstacle(Level::counting);
  explain("{}: the probes find counting to {}", name, obstacle == nullptr ? "be exact" : "fail at " + obstacle->id);
  pmu::Offer offer = offer_after(result);
  // Permissions and other jobs come and go within a boot.
  if (obstacle == nullptr || (!obstacle->inconclusive && obstacle->quirk != "contended")) cache.add(key, offer);
  return offer;
}

}  // namespace

pmu::Offer offer_after(const Result& result) {
  const Finding* obstacle = result.obstacle(Level::counting);
  if (obstacle == nullptr) return {Quality::exact};
  const bool useless = obstacle->id == "pmu" || obstacle->id == "counter" || obstacle->quirk == "wrong-event";
  if (useless && obstacle->status == Status::fail) return pmu::Offer::none(summarise(*obstacle), obstacle->remedy);
  return {Quality::unverified, summarise(*obstacle), "see 'pmucheck'"};
}

pmu::Offer judge_hardware(const events::Event& event) {
  const auto user_only = [](const events::Encoding& each) {
    return each.user && !each.kernel && !each.kernel_if_allowed && !each.unfiltered;
  };
  if (!event.portable || event.encodings.empty() || !std::ranges::all_of(event.encodings, user_only)) {
    return {Quality::unverified, "no probe has a known count for it"};
  }
  const host::Cpu cpu = host::read_cpu();
  Plan plan{.cpus = sample_of_cpus(cpu), .required = Level::counting, .last_level = Level::counting};
  plan.event = [&](const host::Cpu&, const host::CoreGroup& group) { return subject_for(event, group); };
  const std::string key = key_for(event, cpu, plan.cpus);
  // A command asks several times, and must get the same answer.
  static std::map<std::string, pmu::Offer> answers;
  if (!answers.contains(key)) answers.emplace(key, judge_once_a_boot(event.name, key, plan));
  return answers.at(key);
}

std::optional<std::string> why_ticks_are_unfit(std::string_view simulation) {
  Plan plan{.required = Level::overflow, .last_level = Level::overflow};
  plan.cpus = simulation.empty() ? sample_of_cpus(host::read_cpu()) : std::vector<int>{};
  const Result result =
      simulation.empty() ? examine(*pmu::counters::make_perf_machine(), plan) : examine_simulation(simulation, plan);
  const Finding* obstacle = result.obstacle(Level::overflow);
  if (obstacle == nullptr) return std::nullopt;
  return summarise(*obstacle);
}

}  // namespace tally::checks
