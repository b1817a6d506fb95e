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

std::string sentence(std::string text) {
  if (!text.empty() && !text.starts_with("rr ") && !text.starts_with("kernel.") && !text.starts_with("rep ")) {
    text.replace(0, 1, to_upper(text.substr(0, 1)));
  }
  return text;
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
  if (!facts.container.empty()) rows.push_back({"Container", facts.container});
  rows.push_back({"PMU", result.pmu()});
  rows.push_back({"rr", result.rr_version.empty() ? "not found; --rr-version names one" : result.rr_version});
  return {{}, rows};
}

Page::Table verdict_table(const Result& result) {
  const std::array<std::string, 3> if_passed{result.event + " counts exactly",
                                             "its interrupts come in time, and leave the count exact",
                                             "rr has all that it needs"};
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
  if (alike.size() == 1) return;
  Page::Table table{{"CPUs", "Core", "counting", "overflow", "rr"}};
  for (const auto& [example, cpus] : alike) {
    auto& row = table.rows.emplace_back(std::vector{format_cpu_list(cpus), example->core});
    for (const Level level : verdict_levels) row.emplace_back(to_string(example->verdicts[level]));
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

// One entry for each quirk, with the evidence of every check that met it.
void add_problems(const Result& result, Page& page) {
  std::set<std::string> shown;
  for (const Status status : {Status::fail, Status::warn}) {
    size_t number = 0;
    for (const Finding& first : result.findings) {
      if (first.status != status || !shown.insert(first.quirk).second) continue;
      Page::Table table;
      for (const Finding& finding : result.findings) {
        if (finding.quirk == first.quirk) table.rows.push_back({"Evidence", evidence_line(result, finding)});
      }
      table.rows.push_back({"Remedy", first.remedy});
      table.rows.push_back({"Who", "the " + first.who});
      page.blocks.emplace_back(
          Page::Heading{fmt::format("{} {}: {} [{}]", status == Status::fail ? "Blocker" : "Warning", ++number,
                                    sentence(first.cause), first.quirk)});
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
    if (finding.status == Status::skip) {
      if (finding.blocked) ++blocked;
      if (!finding.blocked) skipped.push_back(finding.id);
      continue;
    }
    table.rows.push_back({std::string(to_string(finding.status)), finding.id, check_details(result, finding)});
  }
  const auto add_skips = [&](size_t count, const std::string& why) {
    if (count != 0) table.rows.push_back({"skip", fmt::format("{} check{}", count, count == 1 ? "" : "s"), why});
  };
  add_skips(blocked, "they build on a check that did not pass");
  add_skips(skipped.size(), join(skipped, ", ") + "; --verbose says why");
  std::vector<int> cpus;
  cpus.reserve(result.cpus.size());
  for (const CpuVerdicts& each : result.cpus) cpus.push_back(each.cpu);
  page.blocks.emplace_back(Page::Heading{"Checks on " + cpus_phrase(cpus) +
                                         (cpus.size() == 1 ? "" : ": the worst CPU's figures, and what all saw")});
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

std::string headline(const Result& result) {
  const Finding* obstacle = result.obstacle(result.required);
  return fmt::format("{}{}: {}{}", result.simulated.empty() ? "" : "SIMULATED: ", to_string(result.required),
                     to_string(result.verdicts[result.required]), obstacle != nullptr ? ": " + obstacle->reason() : "");
}

Page result_page(const Result& result) {
  Page page{fmt::format("pmucheck{}: {}: {}", result.simulated.empty() ? "" : " (SIMULATED)",
                        to_string(result.required), to_string(result.verdicts[result.required]))};
  const Page::Paragraph mark{
      fmt::format("SIMULATED: this is the scenario '{}', and says nothing about the real machine.", result.simulated),
      true};
  if (!result.simulated.empty()) page.blocks.emplace_back(mark);
  page.blocks.emplace_back(Page::Heading{"Host"});
  page.blocks.emplace_back(host_table(result));
  page.blocks.emplace_back(Page::Heading{"Verdicts"});
  page.blocks.emplace_back(verdict_table(result));
  add_cpu_verdicts(result, page);
  add_problems(result, page);
  add_checks(result, page);
  if (result.accuracy) add_accuracy(*result.accuracy, page);
  const bool can_trace = std::ranges::none_of(
      result.findings, [](const Finding& finding) { return finding.id == "ptrace" && finding.status == Status::fail; });
  if (result.verdicts[Level::counting] != Verdict::pass && can_trace) {
    page.blocks.emplace_back(
        Page::Paragraph{"tally still counts exactly here, in software: try 'tally stat -- COMMAND'."});
  }
  if (!result.simulated.empty()) page.blocks.emplace_back(mark);
  return page;
}

}  // namespace tally::checks
