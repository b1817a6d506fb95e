// What rr makes of the CPU and its PMU when it starts.

#include <linux/perf_event.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/text.h"
#include "virt-checks/checks/checks.h"
#include "virt-checks/gauge.h"

namespace tally::checks {
namespace {

using events::RrRelease;

std::string cpu_name(const host::CpuId& id) {
  const events::Core* core = events::look_up_cpu(id).core();
  return core != nullptr ? fmt::format("{} ({})", core->name, to_string(id)) : to_string(id);
}

// A name for `rr -A` that selects this event in every release that has it.
std::optional<std::string> forcing_advice(const Site& site) {
  static const std::map<uint64_t, std::string_view> names{
      {0x5101c4, "skylake"}, {0x5111c4, "alder"}, {0x517ec4, "goldmont"}, {0x5100d1, "zen"}, {0x21, "neoverse"}};
  const auto name = names.find(site.asked.event.config);
  // -A gives every CPU the same event.
  if (!site.asked_for_ticks || name == names.end() || site.facts.cpu.groups.size() > 1) return std::nullopt;
  return fmt::format("run 'rr -A {0} record' and 'rr -A {0} replay'", name->second);
}

// With a margin that is too small for the chip, a replay overshoots sooner or later, however exact the event is.
bool is_badly_mistaken(const host::CpuId& id, const events::Core& believed) {
  const events::Core* chip = events::look_up_cpu(id).core();
  return believed.ticks != chip->ticks && believed.skid_margin < chip->skid_margin;
}

std::string release_name(RrRelease release) {
  return release == events::rr_master ? "rr's development branch (master)" : "rr " + to_string(release);
}

Finding explain_refusal(const Site& site, const host::CpuId& id, RrRelease release, const std::string& rr_name) {
  const auto knows_it = [&](RrRelease other) {
    const events::Core* core = events::core_for_rr(id, other);
    return core != nullptr && !is_badly_mistaken(id, *core);
  };
  const auto found = std::ranges::find_if(std::views::reverse(events::rr_releases), knows_it);
  if (found == events::rr_releases.rend()) {
    const Finding* counting = site.finding_of("mixed-branches");
    const bool confirmed = id == site.group().id && counting != nullptr && counting->status == Status::pass &&
                           counting->event.starts_with("ticks");
    const bool worth_forcing = confirmed || events::look_up_cpu(id).chip != nullptr;
    return fail("unknown-cpu", cpu_name(id) + (confirmed ? " is untested; " + counting->event + " counts exactly on it"
                                                         : " is untested, and no tick event was confirmed on it"))
        .figures("a CPU that rr knows", "untested")
        .with_remedy(worth_forcing ? forcing_advice(site).value_or("") : "");
  }
  if (*found < release) {
    return fail("rr-too-new",
                fmt::format("rr knows {} up to {}, and {} does not", cpu_name(id), to_string(*found), rr_name))
        .figures(release_name(*found), rr_name)
        .with_remedy(fmt::format("install {}", release_name(*found)) +
                     (forcing_advice(site) ? ", or " + *forcing_advice(site) : ""));
  }
  const RrRelease first = events::first_rr_release(id).value();
  const std::string needed = release_name(first) + (first == events::rr_master ? "" : " or later");
  return fail("rr-too-old", fmt::format("{} needs {}, and {} refuses to start", cpu_name(id), needed, rr_name))
      .figures(needed, rr_name)
      .with_remedy(first != events::rr_master
                       ? "install " + needed
                       : "build " + needed +
                             ". It calls itself 5.9.0 too; pmucheck knows it by its options, or by "
                             "--rr-version master");
}

// rr looks at every core of an Arm machine when it starts, and master at each allowed kind of a hybrid's. It gives up
// at one that it does not know.
std::optional<Finding> find_stranger(const Site& site, RrRelease release, const std::string& rr_name) {
  const host::Cpu& cpu = site.facts.cpu;
  for (const host::CoreGroup& group : cpu.groups) {
    const bool looks = group.id.vendor == "arm" || (release >= events::rr_master && !cpu.allowed_in(group).empty());
    if (!looks || events::core_for_rr(group.id, release) != nullptr) continue;
    Finding finding = explain_refusal(site, group.id, release, rr_name);
    finding.evidence += fmt::format("; for CPUs {} it refuses the whole machine", format_cpu_list(group.cpus));
    return finding;
  }
  return std::nullopt;
}

Finding judge_cpu(const Site& site, RrRelease release, const std::string& rr_name) {
  host::CpuId id = site.group().id;
  // CPUID gives every core of a hybrid the same model, and the releases look no further.
  const bool small_core_unseen = release < events::rr_master && !std::exchange(id.variety, {}).empty();
  const events::Core* core = events::core_for_rr(id, release);
  if (core == nullptr) return explain_refusal(site, id, release, rr_name);
  if (auto stranger = find_stranger(site, release, rr_name)) return *stranger;
  if (!core->ticks) return fail("unsupported-cpu", cpu_name(id) + " has no event that rr trusts");
  if (!small_core_unseen) {
    const RrRelease first = events::first_rr_release(id).value();
    return pass(fmt::format("{} knows {}", rr_name, cpu_name(id))).figures(release_name(first), rr_name);
  }
  const auto large = std::ranges::find(site.facts.cpu.groups, id, &host::CoreGroup::id);
  return fail("rr-small-cores", fmt::format("{} takes {} for {}", rr_name, cpu_name(site.group().id), core->name))
      .with_remedy(large == site.facts.cpu.groups.end()
                       ? ""
                       : fmt::format("run rr under 'taskset -c {}', or build {}", format_cpu_list(large->cpus),
                                     release_name(events::rr_master)));
}

const events::Core* believed_core(const Site& site) {
  const events::Core* core = events::core_for_rr(site.group().id, site.rr);
  return core != nullptr && core->ticks ? core : nullptr;
}

// rr opens ticks and cycles apart, and keeps to one counter if the cycles read 0. If they find no place on the PMU, the
// read gives nothing, and rr takes what was left in its variable for a count.
bool rr_sees_second_counter(const Site& site) {
  const auto ticks = site.machine.open({site.subject.event});
  events::Encoding event{.type = PERF_TYPE_HARDWARE, .config = PERF_COUNT_HW_CPU_CYCLES};
  const auto cycles = site.machine.open({event});
  site.machine.run(probes::taken.program(500), {});
  if (!cycles.counter) return false;
  const std::optional<pmu::counters::Reading> reading = cycles.counter->read();
  return !reading || reading->value != 0;
}

}  // namespace

Finding check_rr_cpu(const Site& site) {
  Finding finding = judge_cpu(site, site.rr, site.rr_name());
  if (finding.status != Status::pass || !site.rr_version.empty()) return finding;
  // With no rr at hand, it is enough that some rr would work.
  Finding packaged = judge_cpu(site, events::rr_newest, release_name(events::rr_newest));
  packaged.status = std::min(packaged.status, Status::warn);
  return packaged;
}

Finding check_rr_event_by_table(const Site& site) {
  const events::Core* believed = believed_core(site);
  if (believed == nullptr) return skip("rr has no event for this CPU");
  const Subject theirs = tick_subject(*believed->ticks, site.group());
  if (theirs.name == site.asked.name) return pass("rr uses " + theirs.name);
  const host::CpuId& id = site.group().id;
  Finding finding = warn("rr-mistakes-cpu", fmt::format("{} takes {} for {}, and uses {}", site.rr_name(), cpu_name(id),
                                                        believed->name, theirs.name));
  if (is_badly_mistaken(id, *believed)) {
    finding.status = Status::fail;
    finding.evidence += fmt::format(" with a margin of {} for skid", believed->skid_margin);
  }
  return std::move(finding).with_remedy(forcing_advice(site).value_or(""));
}

Finding check_rr_event(const Site& site) {
  if (!site.asked_for_ticks) return skip("the checks measured another event than rr's").unsure();
  Finding finding = check_rr_event_by_table(site);
  if (finding.status != Status::warn) return finding;
  Gauge gauge(site, tick_subject(*believed_core(site)->ticks, site.group()));
  if (gauge.refusal() != 0) {
    finding.status = Status::fail;
    finding.evidence += ", which does not open";
    return finding;
  }
  const Trial trial = gauge.run(probes::mixed, 10'000);
  if (trial.error() != 0) finding.status = Status::fail;
  return gauge.credit(std::move(finding).figures(trial.expected, trial.observed));
}

// On Arm, rr reads each CPU's id from sysfs, and finds its PMU by a fixed name. It does without that name only if all
// the cores are supported and have the same one.
Finding check_rr_pmu(const Site& site) {
  const events::Core* core = believed_core(site);
  if (site.group().id.vendor != "arm" || core == nullptr) return skip("it concerns AArch64 only");
  const host::Source& source = site.machine.source();
  for (const std::string& name : source.list("/sys/devices/system/cpu")) {
    const std::string path = fmt::format("/sys/devices/system/cpu/{}/regs/identification/midr_el1", name);
    if (!name.starts_with("cpu") || !parse_unsigned(name.substr(3), 10) || source.read(path)) continue;
    return fail("rr-offline-cpu", "there is no " + path);
  }
  if (core->rr_pmu.empty()) return pass("rr knows this PMU by the kernel's name for it");
  const auto named = [&](const std::string& name) {
    const auto found = std::ranges::find(site.facts.pmus, name, &host::Pmu::name);
    return found == site.facts.pmus.end() ? nullptr : &*found;
  };
  std::set<std::string> wanted;
  for (const host::CoreGroup& group : site.facts.cpu.groups) {
    wanted.insert(events::core_for_rr(group.id, site.rr)->rr_pmu);
  }
  for (const std::string& name : wanted) {
    if (wanted.size() == 1 || name.empty() || named(name) != nullptr) continue;
    return fail("rr-pmu-name", fmt::format("there are several kinds of core, and sysfs has no PMU named {}", name));
  }
  const host::Pmu* pmu = named(core->rr_pmu);
  if (pmu == nullptr) return pass("rr falls back on the one PMU that there is");
  if (pmu->covers(site.cpu)) return pass("rr finds " + pmu->name);
  return fail("rr-pmu-name",
              fmt::format("rr uses {}, which counts on CPUs {} only", pmu->name, format_cpu_list(pmu->cpus)));
}

// Beside ticks, rr wants a counter for IN_TXCP on every Intel, for far branches on AMD before Zen, and for LL/SC on
// Arm. It takes its ticks from the first two, so they must count. The last need only open.
Finding check_rr_counters(const Site& site) {
  const std::optional<uint64_t> usable = usable_counters(site);
  if (!usable || !site.asked_for_ticks) return skip("the counters of rr's event were not counted");
  const std::string& vendor = site.group().id.vendor;
  const std::string& quirk = site.finding_of("counters")->quirk;
  const bool second_needed = site.asked.minus || vendor == "intel" || (vendor == "arm" && quirk == "one-counter");
  const uint64_t needed = second_needed ? 2 : 1;
  const std::string evidence =
      fmt::format("rr needs {} here, and {} can be used", needed == 1 ? "one counter" : "two counters", *usable);
  if (*usable >= needed) return pass(evidence).figures(needed, *usable);
  if (*usable == 1 && !site.asked.minus && !rr_sees_second_counter(site)) {
    return pass("cycles do not count beside ticks, so rr makes do with one counter");
  }
  return fail(quirk, evidence).figures(needed, *usable);
}

}  // namespace tally::checks
