#include "virt-checks/output/json.h"

#include "core/json.h"
#include "core/text.h"
#include "core/version.h"
#include "virt-checks/output/formats.h"

namespace tally::checks {
namespace {

Json unless_empty(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <typename Value>
Json unless_absent(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json figure_json(const Figure& figure) {
  if (const auto* count = std::get_if<uint64_t>(&figure)) return *count;
  return unless_empty(to_string(figure));
}

Json finding_json(const Finding& finding) {
  Json json;
  json["id"] = finding.id;
  json["status"] = to_string(finding.status);
  json["expected"] = figure_json(finding.expected);
  json["observed"] = figure_json(finding.observed);
  json["cause"] = unless_empty(finding.cause);
  json["remedy"] = unless_empty(finding.remedy);
  json["evidence"] = finding.evidence;
  json["quirk"] = unless_empty(finding.quirk);
  json["kind"] = unless_empty(finding.kind);
  json["who"] = unless_empty(finding.who);
  json["level"] = to_string(finding.level);
  json["inconclusive"] = finding.inconclusive;
  json["blocked"] = finding.blocked;
  json["cpus"] = unless_empty(format_cpu_list(finding.cpus));
  json["event"] = unless_empty(finding.event);
  json["events"] = finding.events;
  json["interrupts"] = unless_absent(finding.interrupts);
  return json;
}

Json reported_json(const Result& result, const Finding& finding) {
  Json json = finding_json(finding);
  json["status"] = to_string(result.reported_status(finding));
  json["blocks"] = verdicts_blocked_by(finding);
  return json;
}

Json verdicts_json(const Verdicts& verdicts) {
  Json json;
  for (const Level level : verdict_levels) json[std::string(to_string(level))] = to_string(verdicts[level]);
  return json;
}

Json row_json(const AccuracyRow& row) {
  Json json;
  json["cpu"] = row.cpu;
  json["event"] = row.event;
  json["probe"] = row.probe;
  json["runs"] = row.runs;
  json["expected"] = row.expected;
  json["observed"] = row.median;
  json["least"] = row.least;
  json["greatest"] = row.greatest;
  json["error"] = row.error();
  json["spread"] = row.greatest - row.least;
  json["total"] = row.expected * row.runs + row.total_error;
  json["interrupts"] = unless_absent(row.interrupts);
  json["page_faults"] = row.page_faults;
  json["error_per_interrupt"] = unless_absent(row.error_per_interrupt());
  json["error_per_fault"] = unless_absent(row.error_per_fault());
  return json;
}

Json accuracy_json(const Accuracy& accuracy) {
  Json json{{"rows", Json::array()}, {"skids", Json::array()}};
  for (const AccuracyRow& row : accuracy.rows) json["rows"].push_back(row_json(row));
  for (const SkidHistogram& skid : accuracy.skids) {
    Json buckets = Json::array();
    for (const SkidHistogram::Bucket& bucket : skid.buckets) {
      buckets.push_back({{"least", bucket.least}, {"greatest", bucket.greatest}, {"interrupts", bucket.interrupts}});
    }
    json["skids"].push_back(
        {{"cpu", skid.cpu}, {"event", skid.event}, {"margin", skid.margin}, {"lost", skid.lost}, {"buckets", buckets}});
  }
  return json;
}

std::string optional_text(const JsonField& field) { return field ? field.text() : ""; }

std::optional<uint64_t> optional_count(const JsonField& field) {
  return field ? std::optional(field.count()) : std::nullopt;
}

Figure read_figure(const JsonField& field) {
  if (!field) return {};
  return field.is_text() ? Figure(field.text()) : Figure(field.count());
}

// The enumerator, up to `last`, that has the field's text for its name.
template <typename Enum>
Enum read_named(const JsonField& field, Enum last) {
  std::vector<std::string> names;
  for (int value = 0; value <= static_cast<int>(last); ++value) {
    if (names.emplace_back(to_string(static_cast<Enum>(value))) == field.text()) return static_cast<Enum>(value);
  }
  field.reject("one of " + join(names, ", "));
}

int read_cpu_number(const JsonField& field) { return static_cast<int>(field.count(INT32_MAX)); }

}  // namespace

std::string format_json(const Result& result) {
  Json json;
  json["schema"] = 1;
  json["simulated"] = unless_empty(result.simulated);
  json["cpu_model"] = unless_empty(result.cpu_model);
  json["answer"] = answer(result);
  json["version"] = version();
  json["host"] = host::to_json(result.facts);
  json["rr_version"] = unless_empty(result.rr_version);
  json["rr_release"] = to_string(result.rr);
  json["rr_cpus"] = format_cpu_list(result.rr_cpus);
  json["pmu"] = result.pmu();
  json["virtual_pmu"] = result.is_virtual;
  json["event"] = result.event;
  json["required"] = to_string(result.required);
  json["verdicts"] = verdicts_json(result.verdicts);
  json["taskset"] = unless_empty(result.taskset());
  for (const CpuVerdicts& each : result.cpus) {
    json["cpus"].push_back({{"cpu", each.cpu}, {"core", each.core}, {"verdicts", verdicts_json(each.verdicts)}});
  }
  for (const Finding& finding : result.findings) json["checks"].push_back(reported_json(result, finding));
  json["accuracy"] = result.accuracy ? accuracy_json(*result.accuracy) : Json();
  return dump_json(json) + "\n";
}

std::string encode_finding(const Finding& finding) {
  Json json = finding_json(finding);
  json["spares_rr"] = finding.spares_rr;
  return dump_json(json, -1);
}

Finding decode_finding(std::string_view text) { return read_finding(JsonField::parse(text, "a check's answer")); }
std::string encode_accuracy(const Accuracy& accuracy) { return dump_json(accuracy_json(accuracy), -1); }
Accuracy decode_accuracy(std::string_view text) { return read_accuracy(JsonField::parse(text, "a check's answer")); }

Finding read_finding(const JsonField& field) {
  return {.status = read_named(field["status"], Status::fail),
          .quirk = optional_text(field["quirk"]),
          .evidence = optional_text(field["evidence"]),
          .expected = read_figure(field["expected"]),
          .observed = read_figure(field["observed"]),
          .inconclusive = field["inconclusive"].flag(),
          .blocked = field["blocked"].flag(),
          .spares_rr = field["spares_rr"].flag(),
          .event = optional_text(field["event"]),
          .events = optional_count(field["events"]).value_or(0),
          .interrupts = optional_count(field["interrupts"]),
          .id = field["id"].text(),
          .level = field["level"] ? read_named(field["level"], Level::advice) : Level::advice,
          .cause = optional_text(field["cause"]),
          .remedy = optional_text(field["remedy"]),
          .who = optional_text(field["who"])};
}

Accuracy read_accuracy(const JsonField& field) {
  Accuracy accuracy;
  for (const JsonField& row : field["rows"].elements()) {
    const uint64_t runs = row["runs"].count();
    const uint64_t expected = row["expected"].count();
    accuracy.rows.push_back({read_cpu_number(row["cpu"]), row["event"].text(), row["probe"].text(), runs, expected,
                             row["least"].count(), row["observed"].count(), row["greatest"].count(),
                             static_cast<int64_t>(row["total"].count() - expected * runs),
                             optional_count(row["interrupts"]), row["page_faults"].count()});
  }
  for (const JsonField& skid : field["skids"].elements()) {
    accuracy.skids.push_back(
        {read_cpu_number(skid["cpu"]), skid["event"].text(), skid["margin"].count(), skid["lost"].count()});
    for (const JsonField& bucket : skid["buckets"].elements()) {
      accuracy.skids.back().buckets.push_back(
          {bucket["least"].count(), bucket["greatest"].count(), bucket["interrupts"].count()});
    }
  }
  return accuracy;
}

Verdict read_verdict(const JsonField& field) { return read_named(field, Verdict::fail); }

}  // namespace tally::checks
