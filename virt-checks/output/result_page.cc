#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "virt-checks/output/formats.h"

namespace tally::checks {
namespace {

using TableRows = std::vector<std::vector<std::string>>;

std::string cpus_phrase(const std::vector<int>& cpus) {
  return (cpus.size() == 1 ? "CPU " : "CPUs ") + format_cpu_list(cpus);
}

// Tally's own engines have little in common with counters and rr, so a page shows the checks of one or the other.
bool is_shown(const Result& result, const Finding& finding) {
  return result.required == Level::software ? finding.bears_on(Level::software) : finding.level != Level::software;
}

std::string rr_line(const Result& result) {
  if (!result.rr_version.empty()) return result.rr_version;
  return fmt::format("not found, so judged as {}; --rr-version names another", to_string(result.rr));
}

Page::Table host_table(const Result& result) {
  const host::Facts& facts = result.facts;
  std::vector<std::string> cores;
  for (const CpuVerdicts& each : result.cpus) {
    if (std::ranges::count(cores, each.core) == 0) cores.push_back(each.core);
  }
  std::string platform(facts.hypervisor.name());
  if (!facts.hypervisor.version.empty()) platform += " " + facts.hypervisor.version;
  if (!facts.cloud.name.empty())
    platform += std::string(trim(" on " + facts.cloud.name + " " + facts.cloud.instance_type)).insert(0, " ");
  const std::string name = facts.cpu.name.empty() ? "" : facts.cpu.name + ", ";
  TableRows rows{{"CPU", fmt::format("{}{} ({})", name, join(cores, " and "), to_string(facts.cpu.groups[0].id))},
                 {"Hypervisor", platform},
                 {"Kernel", fmt::format("Linux {} on {}", facts.kernel.release, facts.cpu.architecture)}};
  if (result.is_about_model()) return {{}, {rows.front(), {"rr", rr_line(result)}}};
  if (!facts.container.empty()) rows.push_back({"Container", facts.container});
  rows.push_back(
      {"PMU", result.pmu() + (result.is_virtual ? ": Tally's virtual PMU, and not this machine's own" : "")});
  if (result.required != Level::software) rows.push_back({"rr", rr_line(result)});
  return {{}, rows};
}

Page::Table verdict_table(const Result& result) {
  const bool on_all = result.rr_cpus.size() == result.cpus.size();
  const std::array<std::string, 4> if_passed{
      result.event + " counts exactly", "its interrupts come in time, and leave the count exact",
      "rr has all that it needs" + (on_all ? "" : " on " + cpus_phrase(result.rr_cpus) + ", which it chooses"),
      "tally's own engines, gate and replay have all that they need"};
  Page::Table table;
  for (const Level level : verdict_levels) {
    const Finding* obstacle = result.obstacle(level);
    const std::string why = obstacle == nullptr ? if_passed.at(static_cast<size_t>(level)) : obstacle->reason();
    table.rows.push_back({std::string(to_string(level)), std::string(to_string(result.verdicts[level])), why});
  }
  return table;
}

// Only where CPUs differ.
void add_cpu_verdicts(const Result& result, Page& page) {
  std::vector<std::pair<const CpuVerdicts*, std::vector<int>>> alike;
  for (const CpuVerdicts& each : result.cpus) {
    auto same = std::ranges::find_if(alike, [&](const auto& entry) {
      return entry.first->core == each.core && entry.first->verdicts == each.verdicts;
    });
    if (same == alike.end()) same = alike.insert(same, {&each, {}});
    same->second.push_back(each.cpu);
  }
  if (alike.size() == 1 || result.required == Level::software) return;
  Page::Table table{{"CPUs", "Core", "counting", "overflow", "rr"}};
  for (const auto& [example, cpus] : alike) {
    auto& row = table.rows.emplace_back(std::vector{format_cpu_list(cpus), example->core});
    for (const Level level : {Level::counting, Level::overflow, Level::rr}) {
      row.emplace_back(to_string(example->verdicts[level]));
    }
  }
  page.blocks.emplace_back(Page::Heading{"By CPU"});
  page.blocks.emplace_back(std::move(table));
  if (!result.taskset().empty()) {
    page.blocks.emplace_back(Page::Paragraph{"To use only the CPUs that pass: taskset -c " + result.taskset()});
  }
}

std::string evidence_line(const Result& result, const Finding& finding) {
  std::string line = finding.id;
  if (!finding.cpus.empty() && finding.cpus.size() != result.cpus.size()) line += " on " + cpus_phrase(finding.cpus);
  line += ": " + finding.evidence;
  if (std::holds_alternative<uint64_t>(finding.expected) && std::holds_alternative<uint64_t>(finding.observed)) {
    line += fmt::format(" (expected {}, observed {})", to_string(finding.expected), to_string(finding.observed));
  }
  return line;
}

// One entry for each quirk, with the evidence of every check that met it. A blocker is what keeps the required verdict
// from passing, and all else is a warning.
void add_problems(const Result& result, Page& page) {
  std::set<std::string> shown;
  for (const bool blockers : {true, false}) {
    size_t number = 0;
    for (const Finding& first : result.findings) {
      const bool blocks = first.status == Status::fail && first.bears_on(result.required);
      if (first.quirk.empty() || blocks != blockers || !is_shown(result, first)) continue;
      if (!shown.insert(first.quirk).second) continue;
      Page::Table table;
      for (const Finding& finding : result.findings) {
        if (finding.quirk != first.quirk || !is_shown(result, finding)) continue;
        table.rows.push_back({"Evidence", evidence_line(result, finding)});
      }
      if (first.status == Status::fail && !blocks) {
        const std::string others = join(verdicts_blocked_by(first), ", ");
        table.rows.push_back(
            {"Blocks", others.empty() ? "nothing, since rr does not use these CPUs" : "only " + others});
      }
      table.rows.push_back({"Remedy", first.remedy});
      table.rows.push_back({"Who", "the " + first.who});
      page.blocks.emplace_back(Page::Heading{fmt::format("{} {}: {} [{}]", blockers ? "Blocker" : "Warning", ++number,
                                                         capitalised(first.cause), first.quirk)});
      page.blocks.emplace_back(std::move(table));
    }
  }
}

std::string check_details(const Result& result, const Finding& finding) {
  std::string details = finding.evidence;
  if (finding.events != 0) {
    const bool stood_in = !finding.event.starts_with("ticks") && finding.event != result.event;
    details += fmt::format("; saw {} {}", group_digits(finding.events), stood_in ? finding.event : "events");
    if (finding.interrupts) {
      details +=
          fmt::format(" and {} interrupt{}", group_digits(*finding.interrupts), finding.interrupts == 1U ? "" : "s");
    }
  }
  if (!finding.cpus.empty() && finding.cpus.size() != result.cpus.size()) details += "; " + cpus_phrase(finding.cpus);
  return details;
}

void add_checks(const Result& result, Page& page) {
  Page::Table table;
  std::vector<std::string> skipped;
  size_t blocked = 0;
  for (const Finding& finding : result.findings) {
    if (!is_shown(result, finding)) continue;
    if (finding.status == Status::skip) {
      if (finding.blocked) ++blocked;
      if (!finding.blocked) skipped.push_back(finding.id);
      continue;
    }
    table.rows.push_back(
        {std::string(to_string(result.reported_status(finding))), finding.id, check_details(result, finding)});
  }
  const auto add_skips = [&](size_t count, const std::string& why) {
    if (count != 0) table.rows.push_back({"skip", fmt::format("{} check{}", count, count == 1 ? "" : "s"), why});
  };
  add_skips(blocked, "they build on a check that did not pass");
  add_skips(skipped.size(), join(skipped, ", ") + "; --verbose says why");
  std::vector<int> cpus;
  cpus.reserve(result.cpus.size());
  for (const CpuVerdicts& each : result.cpus) cpus.push_back(each.cpu);
  std::string heading = "Checks";
  if (result.required != Level::software && !result.is_about_model()) {
    heading += " on " + cpus_phrase(cpus) + (cpus.size() == 1 ? "" : ": the worst CPU's figures, and what all saw");
  }
  page.blocks.emplace_back(Page::Heading{heading});
  page.blocks.emplace_back(std::move(table));
}

void add_event_accuracy(std::span<const AccuracyRow> rows, Page& page) {
  const auto ratio = [](std::optional<double> value) { return value ? fmt::format("{:.2f}", *value) : "-"; };
  const std::string subject = fmt::format("{} on CPU {}", rows[0].event, rows[0].cpu);
  Page::Table table{
      {"Probe", "Expected", "Observed", "Error", "Spread", "Interrupts", "Per interrupt", "Per fault"}, {}, 1};
  Page::Plot plot{"Worst error of " + subject + ", on a logarithmic scale", {}, true};
  for (const AccuracyRow& row : rows) {
    table.rows.push_back({row.probe, group_digits(row.expected), group_digits(row.median), format_error(row.error()),
                          group_digits(row.greatest - row.least), row.interrupts ? group_digits(*row.interrupts) : "-",
                          ratio(row.error_per_interrupt()), ratio(row.error_per_fault())});
    const int64_t worst = std::ranges::max(static_cast<int64_t>(row.least - row.expected),
                                           static_cast<int64_t>(row.greatest - row.expected), {},
                                           [](int64_t error) { return std::abs(error); });
    plot.bars.push_back({row.probe, std::log1p(std::abs(static_cast<double>(worst))), format_error(worst), true});
  }
  page.blocks.emplace_back(Page::Heading{fmt::format("Accuracy of {}: the median of {} runs", subject, rows[0].runs)});
  page.blocks.emplace_back(std::move(table));
  if (std::ranges::any_of(plot.bars, &Page::Plot::Bar::length)) page.blocks.emplace_back(std::move(plot));
}

void add_accuracy(const Accuracy& accuracy, Page& page) {
  if (accuracy.rows.empty()) page.blocks.emplace_back(Page::Paragraph{"There is no accuracy report: no event opens."});
  for (auto first = accuracy.rows.begin(); first != accuracy.rows.end();) {
    const auto end = std::find_if(first, accuracy.rows.end(), [&](const AccuracyRow& row) {
      return row.cpu != first->cpu || row.event != first->event;
    });
    add_event_accuracy({first, end}, page);
    first = end;
  }
  for (const SkidHistogram& skid : accuracy.skids) {
    Page::Plot plot{fmt::format("Interrupts of {} on CPU {}, by skid; rr allows {}", skid.event, skid.cpu,
                                group_digits(skid.margin))};
    for (const auto& [least, greatest, interrupts] : skid.buckets) {
      plot.bars.push_back({group_digits(least) + (least == greatest ? "" : " to " + group_digits(greatest)),
                           static_cast<double>(interrupts), group_digits(interrupts), least > skid.margin});
    }
    if (skid.lost != 0) plot.bars.push_back({"lost", static_cast<double>(skid.lost), group_digits(skid.lost), true});
    page.blocks.emplace_back(std::move(plot));
  }
}

}  // namespace

std::string format_error(int64_t error) {
  const auto size = static_cast<uint64_t>(error);
  return error < 0 ? "-" + group_digits(-size) : (error > 0 ? "+" : "") + group_digits(size);
}

std::string capitalised(std::string text) {
  const std::array<std::string_view, 4> names{"rr ", "kernel.", "rep ", "tally"};
  if (!text.empty() && std::ranges::none_of(names, [&](std::string_view name) { return text.starts_with(name); })) {
    text.replace(0, 1, to_upper(text.substr(0, 1)));
  }
  return text;
}

std::string answer(const Result& result) {
  struct Claim {
    std::string_view subject, yes, no;
  };
  constexpr std::array<Claim, 4> claims{{{"the counters", "are exact", "are not exact"},
                                         {"the counters", "are exact and interrupt in time", "cannot drive a replay"},
                                         {"rr", "will work", "will not work"},
                                         {"tally's own engines, gate and replay", "will work", "will not work"}}};
  const Claim& claim = claims.at(static_cast<size_t>(result.required));
  const std::string place = result.is_about_model()     ? "on a machine with the CPU " + result.cpu_model
                            : !result.simulated.empty() ? "on this SIMULATED machine"
                            : result.is_virtual         ? "on Tally's virtual PMU"
                                                        : "on this machine";
  const Finding* obstacle = result.obstacle(result.required);
  const std::string why = obstacle != nullptr ? ": " + obstacle->reason() : "";
  const Verdict verdict = result.verdicts[result.required];
  if (verdict != Verdict::undetermined) {
    return fmt::format("pmucheck finds that {} {} {}{}.", claim.subject,
                       verdict == Verdict::pass ? claim.yes : claim.no, place, why);
  }
  if (result.is_about_model() && result.required == Level::rr) {
    return fmt::format("pmucheck finds that rr {} supports the CPU {}, but {}.", to_string(result.rr), result.cpu_model,
                       obstacle->reason());
  }
  return fmt::format("pmucheck cannot tell whether {} {} {}{}.", claim.subject, claim.yes, place, why);
}

std::string headline(const Result& result) {
  const Finding* obstacle = result.obstacle(result.required);
  return fmt::format("{}{}: {}{}", result.simulated.empty() ? "" : "SIMULATED: ", to_string(result.required),
                     to_string(result.verdicts[result.required]), obstacle != nullptr ? ": " + obstacle->reason() : "");
}

Page result_page(const Result& result) {
  Page page{answer(result)};
  const Page::Paragraph mark{
      fmt::format("SIMULATED: this is the scenario '{}', and says nothing about the real machine.", result.simulated),
      true};
  page.blocks.emplace_back(Page::Heading{"Host"});
  page.blocks.emplace_back(host_table(result));
  page.blocks.emplace_back(Page::Heading{"Verdicts"});
  page.blocks.emplace_back(verdict_table(result));
  add_cpu_verdicts(result, page);
  add_problems(result, page);
  add_checks(result, page);
  if (result.accuracy) add_accuracy(*result.accuracy, page);
  if (result.verdicts[Level::counting] != Verdict::pass && result.verdicts[Level::software] == Verdict::pass &&
      result.required != Level::software) {
    page.blocks.emplace_back(
        Page::Paragraph{"tally still counts exactly here, in software: try 'tally stat -- COMMAND'."});
    if (!result.is_virtual) {
      page.blocks.emplace_back(
          Page::Paragraph{"'tally run -- COMMAND' gives perf, PAPI or rr a virtual PMU in its place."});
    }
  }
  if (!result.simulated.empty()) page.blocks.emplace_back(mark);
  return page;
}

}  // namespace tally::checks
