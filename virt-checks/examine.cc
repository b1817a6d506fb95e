#include "virt-checks/examine.h"

#include <algorithm>
#include <csignal>

#include "core/error.h"
#include "core/files.h"
#include "core/log.h"
#include "core/text.h"
#include "pmu/sim/simulator.h"
#include "virt-checks/accuracy.h"
#include "virt-checks/checks/checks.h"
#include "virt-checks/gauge.h"
#include "virt-checks/isolation.h"
#include "virt-checks/output/json.h"
#include "virt-checks/quirks.h"
#include "virt-checks/rr_version.h"
#include "virt-checks/virtual_pmu.h"

namespace tally::checks {
namespace {

// Which of the candidates is the event, in its low bits, and whether instructions must stand in for it.
constexpr size_t stand_in_bit = 1 << 16;

size_t try_candidates(const Site& site, const std::vector<Subject>& candidates) {
  std::optional<size_t> first_alive;
  for (size_t i = 0; i < candidates.size(); ++i) {
    Gauge gauge(site, candidates[i]);
    if (!gauge.counts_at_all()) continue;
    if (candidates.size() == 1 || gauge.run(probes::mixed, 100).error() == 0) return i;
    if (!first_alive) first_alive = i;
  }
  if (first_alive) return *first_alive;
  // On x86, instructions are inexact by design. Behind a filter, what else is wrong does not matter.
  if (site.group().id.vendor != "arm" || is_behind_filter(site)) return 0;
  Gauge instructions(site, generic_subject(events::Portable::instructions, site.facts.cpu, site.group()));
  return site.asked_for_ticks && instructions.counts_at_all() ? stand_in_bit : 0;
}

// How far the observed count is from the expected one or, if that is a limit in words, from 0.
uint64_t deviation(const Finding& finding) {
  const auto* observed = std::get_if<uint64_t>(&finding.observed);
  const auto* expected = std::get_if<uint64_t>(&finding.expected);
  if (observed == nullptr) return 0;
  return expected == nullptr ? *observed : std::max(*observed, *expected) - std::min(*observed, *expected);
}

// Findings of one check with the same outcome become one, with the figures of the worst CPU. Where it found a fault,
// its passes elsewhere are left out.
void merge_findings(std::vector<Finding> of_one_check, std::vector<Finding>& merged) {
  const auto is_fault = [](const Finding& finding) { return finding.status >= Status::warn || finding.inconclusive; };
  const auto is_pass = [](const Finding& finding) { return finding.status == Status::pass; };
  if (std::ranges::any_of(of_one_check, is_fault)) {
    std::erase_if(of_one_check, std::not_fn(is_fault));
  } else if (std::ranges::any_of(of_one_check, is_pass)) {
    std::erase_if(of_one_check, std::not_fn(is_pass));
  }
  const auto first = static_cast<ptrdiff_t>(merged.size());
  for (Finding& finding : of_one_check) {
    const auto same = std::find_if(merged.begin() + first, merged.end(), [&](const Finding& other) {
      return other.status == finding.status && other.quirk == finding.quirk;
    });
    if (same == merged.end()) {
      merged.push_back(std::move(finding));
      continue;
    }
    if (deviation(finding) > deviation(*same)) {
      same->evidence = finding.evidence;
      same->expected = finding.expected;
      same->observed = finding.observed;
    }
    same->cpus.insert(same->cpus.end(), finding.cpus.begin(), finding.cpus.end());
    std::ranges::sort(same->cpus);
    same->spares_rr &= finding.spares_rr;
    same->events += finding.events;
    if (same->interrupts) *same->interrupts += finding.interrupts.value_or(0);
  }
}

class Examination {
 public:
  Examination(pmu::counters::Machine& machine, const Plan& plan) : machine_(machine), plan_(plan) {
    result_.facts = host::read_facts(machine.source());
    if (const std::optional<std::string> simulation = read_virtual_pmu(machine.source())) {
      result_.is_virtual = true;
      result_.simulated = *simulation;
    }
    result_.required = plan.required;
    result_.rr_version = plan.rr_version;
    result_.rr = release_to_judge(plan.rr_version, result_.facts.cpu);
    if (plan.thorough) result_.accuracy.emplace();
  }

  Result run() && {
    std::vector<int> cpus = chosen_cpus();
    result_.rr_cpus = cpus_for_rr(result_.facts.cpu, cpus, result_.rr);
    // The checks of the whole host run on the first CPU, which must be one that matters.
    std::ranges::stable_partition(cpus, [&](int cpu) { return rr_may_use(cpu); });
    total_ = cpus.size() * plan_.checks.size();
    for (const int cpu : cpus) examine_cpu(cpu);
    std::ranges::sort(result_.cpus, {}, &CpuVerdicts::cpu);
    for (const Check& check : plan_.checks) merge_findings(std::move(found_[check.id]), result_.findings);
    const std::string usable = result_.taskset();
    for (Finding& finding : result_.findings) {
      if (finding.quirk == "hybrid" && !usable.empty()) finding.remedy = "run under 'taskset -c " + usable + "'";
      explain_quirk(finding, result_.facts);
    }
    return std::move(result_);
  }

 private:
  bool rr_may_use(int cpu) const { return std::ranges::count(result_.rr_cpus, cpu) != 0; }

  std::vector<int> chosen_cpus() const {
    const std::vector<int>& allowed = result_.facts.cpu.allowed;
    for (const int cpu : plan_.cpus) {
      if (std::ranges::binary_search(allowed, cpu)) continue;
      throw Error(fmt::format("CPU {} is not one that this process may use", cpu),
                  "choose among " + format_cpu_list(allowed));
    }
    return plan_.cpus.empty() ? allowed : plan_.cpus;
  }

  // What `work` returns, on the site's CPU.
  Isolated perform(const Site& site, const std::function<std::string()>& work) const {
    const auto pinned_work = [&] {
      machine_.pin(site.cpu);
      return work();
    };
    if (plan_.time_limit == 0) return {pinned_work()};
    return isolate(plan_.time_limit, [&](int output) {
      std::string answer;
      try {
        answer = pinned_work();
      } catch (const std::exception& error) {
        answer = error.what();
      }
      write_all(output, answer, "an answer");
    });
  }

  void choose_subject(Site& site) const {
    site.asked_for_ticks = !plan_.event;
    const std::vector<Subject> candidates =
        plan_.event ? std::vector{plan_.event(site.facts.cpu, site.group())} : tick_subjects(site.group());
    site.subject = site.asked = candidates.front();
    if (!plan_.runs_probes) return;
    // If this goes wrong, the first checks meet the same trouble and report it.
    const Isolated answer = perform(site, [&] { return std::to_string(try_candidates(site, candidates)); });
    const size_t choice = parse_unsigned(answer.output).value_or(0);
    site.asked = candidates.at(choice & ~stand_in_bit);
    site.subject = (choice & stand_in_bit) == 0
                       ? site.asked
                       : generic_subject(events::Portable::instructions, site.facts.cpu, site.group());
  }

  Finding run_check(const Check& check, const Site& site) const {
    if (plan_.time_limit == 0) return check.run(site);
    const Isolated answer = perform(site, [&] { return encode_finding(check.run(site)); });
    if (answer.timed_out) return warn("no-answer", "it ran out of time, and was stopped").unsure();
    if (answer.signal == SIGSYS) {
      return fail("seccomp", "a filter killed the check, so what it would find is unknown")
          .figures({}, "unknown")
          .unsure();
    }
    if (answer.output.starts_with('{') && answer.signal == 0) return decode_finding(answer.output);
    return warn("no-answer", answer.output.empty()
                                 ? fmt::format("it died of signal {}", answer.signal != 0 ? answer.signal : SIGKILL)
                                 : answer.output)
        .unsure();
  }

  // `blocked` maps each check that others cannot build on to the check that is to blame.
  Finding conclude(const Check& check, const Site& site, std::map<std::string_view, std::string_view>& blocked) const {
    for (const std::string_view need : split_words(check.needs)) {
      if (!blocked.contains(need)) continue;
      blocked[check.id] = blocked[need];
      return blocked_by(blocked[need]);
    }
    Finding finding = run_check(check, site);
    const bool has_stand_in = check.id == "counter" && site.subject.name != site.asked.name;
    if ((finding.status == Status::fail || finding.inconclusive) && !has_stand_in) blocked[check.id] = check.id;
    // Interrupts come at random, so an event that gains by them would fail any later probe by chance.
    if (finding.status == Status::fail && finding.quirk == "interrupt-overcount") {
      for (const Finding& earlier : site.earlier) {
        if (earlier.id != "pmu")
          blocked.try_emplace(std::ranges::find(plan_.checks, earlier.id, &Check::id)->id, check.id);
      }
    }
    if (check.id == "pmu" && finding.status == Status::pass) machine_.keep_awake(site.subject.event);
    return finding;
  }

  void examine_cpu(int cpu) {
    Site site{machine_, result_.facts, cpu, plan_.thorough, plan_.rr_version, result_.rr};
    choose_subject(site);
    std::map<std::string_view, std::string_view> blocked;
    for (const Check& check : plan_.checks) {
      if (plan_.progress) plan_.progress(done_++, total_);
      if (check.level > plan_.last_level) continue;
      std::vector<Finding>& found = found_[check.id];
      if (check.reach == Check::each_cpu || found.empty()) {
        Finding& finding = found.emplace_back(conclude(check, site, blocked));
        finding.id = check.id;
        finding.level = check.level;
        finding.also_software = check.also_software;
        if (check.reach == Check::each_cpu) finding.cpus = {cpu};
        if (is_verbose()) explain("CPU {}: {}: {}: {}", cpu, check.id, to_string(finding.status), finding.evidence);
      }
      site.earlier.push_back(found.back());
      if (check.reach == Check::each_cpu && !rr_may_use(cpu)) found.back().spares_rr = true;
    }
    if (plan_.thorough && !blocked.contains("pmu") && measured_kinds_.insert(&site.group()).second) add_accuracy(site);
    add_verdicts(site);
  }

  void add_accuracy(const Site& site) {
    const Isolated answer = perform(site, [&] { return encode_accuracy(measure_accuracy(site)); });
    if (answer.timed_out || !answer.output.starts_with('{')) {
      Finding trouble = warn("no-answer", answer.timed_out ? "it ran out of time, and was stopped" : answer.output);
      trouble.id = "accuracy";
      trouble.cpus = {site.cpu};
      result_.findings.push_back(std::move(trouble));
      return;
    }
    const Accuracy more = decode_accuracy(answer.output);
    std::ranges::copy(more.rows, std::back_inserter(result_.accuracy->rows));
    std::ranges::copy(more.skids, std::back_inserter(result_.accuracy->skids));
  }

  void add_verdicts(const Site& site) {
    const events::Core* core = site.cpu_entry().core();
    CpuVerdicts& row = result_.cpus.emplace_back(site.cpu, core != nullptr ? core->name : to_string(site.group().id));
    for (const Level level : verdict_levels) {
      row.verdicts[level] = verdict_of(site.earlier, level);
      if (level > plan_.last_level) row.verdicts[level] = std::max(row.verdicts[level], Verdict::undetermined);
      if (level == Level::rr && !rr_may_use(site.cpu)) continue;
      result_.verdicts[level] = std::max(result_.verdicts[level], row.verdicts[level]);
    }
    if (result_.event.empty()) result_.event = site.asked.name;
  }

  pmu::counters::Machine& machine_;
  const Plan& plan_;
  Result result_;
  std::map<std::string_view, std::vector<Finding>> found_;
  std::set<const host::CoreGroup*> measured_kinds_;
  uint64_t done_ = 0;
  uint64_t total_ = 0;
};

}  // namespace

Result examine(pmu::counters::Machine& machine, const Plan& plan) { return Examination(machine, plan).run(); }

Result examine_simulation(std::string_view scenario, Plan plan, const std::optional<host::CpuId>& cpu) {
  const pmu::sim::Scenario& found = pmu::sim::find_scenario(scenario);
  plan.time_limit = 0;
  if (plan.rr_version.empty()) plan.rr_version = found.rr_version;
  Result result = examine(*pmu::sim::make_simulated_machine(cpu ? with_cpu(found, *cpu) : found), plan);
  result.simulated = found.name;
  if (cpu) result.cpu_model = to_string(*cpu);
  return result;
}

Result examine_cpu_model(const host::CpuId& cpu, Plan plan) {
  plan.checks = cpu_model_checks();
  plan.runs_probes = plan.thorough = false;
  Result result = examine_simulation("ideal", plan, cpu);
  result.simulated.clear();
  // The rest of the stand-in host is made up.
  host::Cpu described{.architecture = result.facts.cpu.architecture, .groups = result.facts.cpu.groups};
  for (host::CoreGroup& group : described.groups) group.pmu.reset();
  result.facts = {.cpu = std::move(described), .hypervisor = {host::Hypervisor::unknown}};
  return result;
}

}  // namespace tally::checks
