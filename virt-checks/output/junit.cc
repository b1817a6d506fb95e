#include <fmt/core.h>

#include "core/escape.h"
#include "core/text.h"
#include "virt-checks/output/formats.h"

namespace tally::checks {
namespace {

std::string junit_details(const Finding& finding) {
  std::string text;
  const auto add = [&](std::string_view label, const std::string& value) {
    if (!value.empty()) text += fmt::format("{}: {}\n", label, escape_markup(value));
  };
  add("status", std::string(to_string(finding.status)));
  add("cause", finding.cause);
  add("evidence", finding.evidence);
  add("expected", to_string(finding.expected));
  add("observed", to_string(finding.observed));
  add("events", finding.events != 0 ? group_digits(finding.events) : "");
  add("interrupts", finding.interrupts ? group_digits(*finding.interrupts) : "");
  add("CPUs", format_cpu_list(finding.cpus));
  add("remedy", finding.remedy);
  add("who", finding.who);
  return text;
}

class JunitSuite {
 public:
  explicit JunitSuite(std::string name) : name_(std::move(name)) {}

  // `outcome` is "failure", "error", "skipped", or empty for a pass. `details` is escaped already.
  void add(std::string_view group, std::string_view name, std::string_view outcome, std::string_view message,
           std::string_view details) {
    ++tests_;
    ++outcomes_[outcome];
    cases_ += fmt::format("    <testcase classname=\"{}.{}\" name=\"{}\">\n", name_, group, escape_markup(name));
    if (!outcome.empty()) cases_ += fmt::format("      <{} message=\"{}\"/>\n", outcome, escape_markup(message));
    cases_ += fmt::format("      <system-out>{}</system-out>\n    </testcase>\n", details);
  }

  std::string finish(const std::map<std::string, std::string>& properties) {
    std::string xml = fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="{}" tests="{}" failures="{}" errors="{}" skipped="{}">
    <properties>
)",
                                  name_, tests_, outcomes_["failure"], outcomes_["error"], outcomes_["skipped"]);
    for (const auto& [name, value] : properties) {
      xml += fmt::format("      <property name=\"{}\" value=\"{}\"/>\n", name, escape_markup(value));
    }
    return xml + "    </properties>\n" + cases_ + "  </testsuite>\n</testsuites>\n";
  }

 private:
  std::string name_;
  std::string cases_;
  size_t tests_ = 0;
  std::map<std::string_view, size_t> outcomes_;
};

std::string_view junit_outcome(Verdict verdict) {
  return verdict == Verdict::fail ? "failure" : verdict == Verdict::undetermined ? "error" : "";
}

void add_junit_accuracy(const Accuracy& accuracy, JunitSuite& suite) {
  const auto ratio = [](std::optional<double> value) { return value ? fmt::format("{:.2f}", *value) : "none"; };
  for (const AccuracyRow& row : accuracy.rows) {
    suite.add("accuracy", fmt::format("{} over {} on CPU {}", row.event, row.probe, row.cpu), "", "",
              fmt::format("expected: {}\nobserved: {}\nerror: {}\nspread: {}\nper interrupt: {}\nper fault: {}\n",
                          row.expected, row.median, row.error(), row.greatest - row.least,
                          ratio(row.error_per_interrupt()), ratio(row.error_per_fault())));
  }
  for (const SkidHistogram& skid : accuracy.skids) {
    std::string lines = fmt::format("lost: {}\n", skid.lost);
    for (const auto& [least, greatest, count] : skid.buckets)
      lines += fmt::format("{} to {}: {}\n", least, greatest, count);
    suite.add("accuracy", fmt::format("skid of {} on CPU {}", skid.event, skid.cpu), "", "", lines);
  }
}

}  // namespace

std::string format_junit(const Result& result) {
  JunitSuite suite(result.simulated.empty() ? "pmucheck" : "pmucheck-SIMULATED-" + result.simulated);
  const Verdict verdict = result.verdicts[result.required];
  const Finding* obstacle = result.obstacle(result.required);
  suite.add("verdict", to_string(result.required), junit_outcome(verdict),
            obstacle != nullptr ? obstacle->reason() : "", to_string(verdict));
  for (const Finding& finding : result.findings) {
    std::string_view outcome = junit_outcome(verdict_of(finding, result.required));
    const bool not_required = finding.status == Status::fail && outcome.empty();
    if (outcome.empty() && (finding.status == Status::skip || not_required)) outcome = "skipped";
    const std::string& message = finding.reason();
    suite.add(to_string(finding.level), finding.id, outcome,
              not_required ? "fails, but is not required: " + message : message, junit_details(finding));
  }
  if (result.accuracy) add_junit_accuracy(*result.accuracy, suite);
  std::map<std::string, std::string> properties = host::to_key_values(result.facts);
  if (!result.cpu_model.empty()) properties["cpu_model"] = result.cpu_model;
  if (!result.simulated.empty()) properties["simulated"] = result.simulated;
  return suite.finish(properties);
}

}  // namespace tally::checks
