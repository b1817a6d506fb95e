#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/escape.h"
#include "core/json.h"
#include "core/text.h"
#include "report/diff/diff_text.h"
#include "report/gate/result.h"

namespace tally::report::gate {
namespace {

using diff::EventDiff;

std::string status_name(Status status) {
  constexpr std::array names = {"pass", "updated", "not_comparable", "regressed", "error"};
  return names.at(static_cast<size_t>(status));
}

std::string status_label(Status status) {
  return status == Status::not_comparable ? "not comparable" : status_name(status);
}

bool has_failed(const Result& result) { return result.status > Status::updated; }

// The messages of the other statuses start with their own.
std::string headline(const Result& result) {
  const bool is_bare = result.status == Status::regressed || result.status == Status::not_comparable;
  return is_bare ? result.message : status_label(result.status) + ": " + result.message;
}

// "1 regressed, 3 pass".
std::string count_statuses(std::span<const Result> results) {
  std::map<Status, size_t, std::greater<>> counts;
  for (const Result& result : results) ++counts[result.status];
  std::string text;
  for (const auto& [status, count] : counts)
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count, status_label(status));
  return text;
}

std::string each_line(std::string_view text, std::string_view prefix, std::string (*escape)(std::string_view)) {
  std::string result;
  while (text.ends_with('\n')) text.remove_suffix(1);
  if (text.empty()) return result;
  for (const std::string_view line : split(text, '\n'))
    result += fmt::format("{}{}\n", line.empty() ? "" : prefix, escape(line));
  return result;
}

std::string markdown_count(const diff::Figure& figure) {
  return fmt::format("{} ({})", group_digits(figure.value), to_string(figure.quality));
}

std::string as_it_is(std::string_view text) { return std::string(text); }

std::span<const std::pair<std::string, diff::Figure>> uncompared_counts(const Result& result) {
  return std::span(result.counts).first(result.diff.events.empty() ? result.counts.size() : 0);
}

std::string counts_text(const Result& result, size_t top, const Palette& paint = {}) {
  std::string text;
  for (const auto& [event, figure] : uncompared_counts(result)) {
    text += fmt::format("{}: {} [{}, {}]\n", paint(Style::bold, printable(event)), group_digits(figure.value),
                        to_string(figure.quality), printable(figure.engine));
  }
  return text + to_text(result.diff, top, paint);
}

std::string summary_rows(const Result& result) {
  const std::string label =
      has_failed(result) ? "**" + status_label(result.status) + "**" : status_label(result.status);
  const std::string start = fmt::format("| {} | {} |", escape_markdown(result.name), label);
  std::string rows = result.counts.empty() ? start + " | | | |\n" : "";
  for (const auto& [event, figure] : uncompared_counts(result)) {
    rows += fmt::format("{} {} | {} | | |\n", start, escape_markdown(event), markdown_count(figure));
  }
  for (const EventDiff& event : result.diff.events) {
    const bool is_comparable = result.diff.verdict != diff::Verdict::not_comparable;
    rows += fmt::format("{} {} | {} | {} | {} |\n", start, escape_markdown(event.name), markdown_count(event.after),
                        is_comparable ? describe_change(event.total()) : "",
                        event.limit && event.is_total_judged ? event.limit->to_string() : "");
  }
  return rows;
}

bool has_news(const Result& result) {
  const auto has_changed = [](const EventDiff& event) { return event.total().delta() != 0; };
  return has_failed(result) || !result.diff.notes.empty() || std::ranges::any_of(result.diff.events, has_changed);
}

std::string junit_seconds(uint64_t nanoseconds) {
  return fmt::format("{:.3f}", static_cast<double>(nanoseconds) / 1e9);
}

std::string junit_case(const Result& result, size_t top) {
  const std::string body = each_line(counts_text(result, top) + result.log, "", escape_markup);
  const std::string child = has_failed(result) ? fmt::format(R"(<{0} message="{1}">{2}</{0}>)",
                                                             result.status == Status::regressed ? "failure" : "error",
                                                             escape_markup(result.message), body)
                                               : "<system-out>" + body + "</system-out>";
  return fmt::format("    <testcase classname=\"tally.gate\" name=\"{}\" time=\"{}\">\n      {}\n    </testcase>\n",
                     escape_markup(result.name), junit_seconds(result.wall_time), child);
}

}  // namespace

std::string to_text(std::span<const Result> results, size_t top, const Palette& paint) {
  std::string text;
  for (const Result& result : results) {
    text += fmt::format("{}: {}\n", paint(Style::bold, printable(result.name)),
                        paint(has_failed(result) ? Style::red : Style::green, printable(headline(result))));
    text +=
        each_line(counts_text(result, top, paint), "  ", as_it_is) + each_line(result.log, "  | ", printable) + "\n";
  }
  return text + count_statuses(results) + "\n";
}

std::string to_markdown(std::span<const Result> results, size_t top) {
  std::string text = fmt::format("## Tally gate: {}\n\n", count_statuses(results));
  text += "| Benchmark | Status | Event | Count | Change | Limit |\n|:--|:--|:--|--:|--:|--:|\n";
  for (const Result& result : results) text += summary_rows(result);
  text += '\n';
  for (const Result& result : results) {
    if (!has_news(result)) continue;
    text += fmt::format("### {}\n\n{}.\n\n", escape_markdown(result.name), escape_markdown(headline(result)));
    // Indented code, which no content can close early as it could a fence.
    text += to_markdown(result.diff, top) + each_line(result.log, "    ", printable) + (result.log.empty() ? "" : "\n");
  }
  return text;
}

std::string to_junit(std::span<const Result> results, size_t top) {
  std::string cases;
  uint64_t time = 0;
  for (const Result& result : results) {
    cases += junit_case(result, top);
    time += result.wall_time;
  }
  const auto failures = std::ranges::count(results, Status::regressed, &Result::status);
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "  <testsuite name=\"tally gate\" tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"0\" time=\"{}\">\n"
      "{}  </testsuite>\n</testsuites>\n",
      results.size(), failures, std::ranges::count_if(results, has_failed) - failures, junit_seconds(time), cases);
}

std::string to_json_text(std::span<const Result> results, size_t top) {
  Json benchmarks = Json::array();
  for (const Result& result : results) {
    benchmarks.push_back({{"name", result.name},
                          {"status", status_name(result.status)},
                          {"message", result.message},
                          {"log", result.log},
                          {"diff", result.diff.events.empty() ? Json() : to_json(result.diff, top)}});
  }
  return dump_json(
             {{"schema", 1}, {"status", status_name(worst_status(results))}, {"benchmarks", std::move(benchmarks)}}) +
         "\n";
}

}  // namespace tally::report::gate
