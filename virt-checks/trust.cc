#include "virt-checks/trust.h"

#include <algorithm>

#include "core/error.h"
#include "core/files.h"
#include "core/log.h"
#include "core/text.h"
#include "core/version.h"
#include "pmu/counters/perf_machine.h"
#include "virt-checks/examine.h"
#include "virt-checks/virtual_pmu.h"

namespace tally::checks {
namespace {

// One line for each event: its key, the quality or "none", the reason and the remedy, with tabs between. The first line
// names the boot and the version, and the file is started again when either changes.
class JudgementCache {
 public:
  JudgementCache() : heading_(fmt::format("tally {} boot {}\n", version(), host::read_kernel().boot_id)) {
    // What holds for Tally's virtual PMU does not hold for the machine, nor the other way round.
    const bool is_virtual = read_virtual_pmu(host::this_machine()).has_value();
    directory_ = is_virtual || heading_.ends_with("boot \n") ? std::nullopt : cache_directory();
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
    if (const std::vector<int> allowed = cpu.allowed_in(group); !allowed.empty()) sample.push_back(allowed.front());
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

// Since the probes ran, another job may have taken counters, and a suspend may have turned SpecLockMap on again. A few
// checks see that, in some milliseconds.
pmu::Offer confirm(const pmu::Offer& known, Plan plan) {
  if (!known.quality) return known;
  std::vector<Check> quick;
  std::ranges::copy_if(plan.checks, std::back_inserter(quick), [](const Check& check) {
    return check.id == "pmu" || check.id == "counter" || check.id == "speclockmap" || check.id == "counters";
  });
  // Only an event that is exact has copies that agree.
  if (known.quality != Quality::exact) quick.resize(2);
  plan.checks = quick;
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
  // Permissions, other jobs and the setting of SpecLockMap come and go within a boot.
  const bool lasts = std::ranges::none_of(result.findings, [](const Finding& finding) {
    return finding.inconclusive || finding.quirk == "contended" || finding.quirk == "speclockmap";
  });
  // confirm() looks for a host that holds counters each time, so that is left out of what is kept.
  if (lasts) cache.add(key, obstacle == nullptr ? pmu::Offer{Quality::exact} : offer);
  return offer;
}

// The faults that no short probe meets.
pmu::Offer doubt(const pmu::Offer& offer, const host::Source& source, const host::Cpu& cpu) {
  if (offer.quality != Quality::exact) return offer;
  if (cpu.features.contains("rtm") || cpu.features.contains("hle")) {
    return {Quality::unverified, "this CPU has transactions (TSX), and counts the work of those that abort",
            "boot with tsx=off"};
  }
  for (const host::CoreGroup& group : cpu.groups) {
    const events::Core* core = events::look_up_cpu(group.id).core();
    const std::string path = group.freeze_on_smi_path();
    // A core that is not in the table is a new one.
    if ((core == nullptr || core->has_trait("smi")) && source.read_number(path) == 0) {
      return {Quality::unverified, fmt::format("firmware can be counted as the program, since {} is 0", path),
              "write 1 to it"};
    }
  }
  if (cpu.groups.front().id.vendor == "intel" && host::read_hypervisor(source).kind == host::Hypervisor::xen) {
    return {Quality::unverified, "Xen can add one to a counter each time that its register overflows",
            "see 'pmucheck'"};
  }
  return offer;
}

std::optional<pmu::Offer> without_probe(const events::Event& event) {
  const auto user_only = [](const events::Encoding& each) {
    return each.user && !each.kernel && !each.kernel_if_allowed && !each.unfiltered;
  };
  if (event.portable && !event.encodings.empty() && std::ranges::all_of(event.encodings, user_only))
    return std::nullopt;
  return pmu::Offer{Quality::unverified, "no probe has a known count for it"};
}

Plan plan_for_event(const events::Event& event, const host::Cpu& cpu) {
  Plan plan{.cpus = sample_of_cpus(cpu), .required = Level::counting, .last_level = Level::counting};
  plan.event = [&event](const host::Cpu&, const host::CoreGroup& group) { return subject_for(event, group); };
  return plan;
}

}  // namespace

pmu::Offer offer_after(const Result& result) {
  const Finding* obstacle = result.obstacle(Level::counting);
  if (obstacle == nullptr) {
    // One counter is exact there, but nothing shows whether a command has been given one that stalls.
    const auto stalls = std::ranges::find(result.findings, "host-contention", &Finding::quirk);
    if (stalls == result.findings.end()) return {Quality::exact};
    obstacle = &*stalls;
  }
  const bool useless = obstacle->id == "pmu" || obstacle->id == "counter" || obstacle->quirk == "wrong-event";
  if (useless && obstacle->status == Status::fail) return pmu::Offer::none(summarise(*obstacle), obstacle->remedy);
  return {Quality::unverified, summarise(*obstacle), "see 'pmucheck'"};
}

pmu::Offer judge_event(pmu::counters::Machine& machine, const events::Event& event) {
  if (const auto offer = without_probe(event)) return *offer;
  const host::Cpu cpu = host::read_cpu(machine.source());
  Plan plan = plan_for_event(event, cpu);
  plan.time_limit = 0;
  return doubt(offer_after(examine(machine, plan)), machine.source(), cpu);
}

pmu::Offer judge_hardware(const events::Event& event) {
  if (const auto offer = without_probe(event)) return *offer;
  const host::Cpu cpu = host::read_cpu();
  const Plan plan = plan_for_event(event, cpu);
  const std::string key = key_for(event, cpu, plan.cpus);
  // A command asks several times, and must get the same answer.
  static std::map<std::string, pmu::Offer> answers;
  if (!answers.contains(key)) {
    answers.emplace(key, doubt(judge_once_a_boot(event.name, key, plan), host::this_machine(), cpu));
  }
  return answers.at(key);
}

std::optional<std::string> why_ticks_are_unfit(std::string_view simulation) {
  Plan plan{.required = Level::overflow, .last_level = Level::overflow};
  plan.cpus = simulation.empty() ? sample_of_cpus(host::read_cpu()) : std::vector<int>{};
  const Result result =
      simulation.empty() ? examine(*pmu::counters::make_perf_machine(), plan) : examine_simulation(simulation, plan);
  const Finding* obstacle = result.obstacle(Level::overflow);
  if (obstacle != nullptr) return summarise(*obstacle);
  // rr can run a replay again after a late interrupt, but Tally's would stop there.
  const auto late = std::ranges::find(result.findings, "rare-skid", &Finding::quirk);
  return late != result.findings.end() ? std::optional(summarise(*late)) : std::nullopt;
}

}  // namespace tally::checks
