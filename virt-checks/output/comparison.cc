#include "virt-checks/output/comparison.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/files.h"
#include "core/json.h"
#include "core/text.h"
#include "virt-checks/output/formats.h"
#include "virt-checks/output/json.h"

namespace tally::checks {
namespace {

constexpr size_t result_size_limit = 16 << 20;

// Fills in one file's column.
class ColumnWriter {
 public:
  ColumnWriter(Comparison& comparison, size_t column) : comparison_(comparison), column_(column) {
    for (size_t i = 0; i < comparison.rows.size(); ++i) {
      index_[{comparison.rows[i].section, comparison.rows[i].name}] = i;
    }
  }

  void put(const std::string& section, const std::string& name, const std::string& value) {
    if (value.empty()) return;
    const auto [place, is_new] = index_.try_emplace({section, name}, comparison_.rows.size());
    if (is_new) comparison_.rows.push_back({section, name, std::vector<std::string>(comparison_.hosts.size())});
    std::string& cell = comparison_.rows[place->second].values[column_];
    cell += cell.empty() ? value : ", " + value;
  }

  void put_host(const JsonField& root) {
    const JsonField host = root["host"];
    const auto fact = [&](const char* name, const JsonField& field) { put("host", name, field ? field.text() : ""); };
    fact("cpu", host["cpu"]["name"]);
    for (const JsonField& core : host["cpu"]["cores"].elements()) fact("cpu id", core["id"]);
    fact("hypervisor", host["hypervisor"]["name"]);
    fact("cloud", host["cloud"]["name"]);
    fact("instance", host["cloud"]["instance_type"]);
    fact("container", host["container"]);
    fact("kernel", host["kernel"]["release"]);
    fact("pmu", root["pmu"]);
    fact("event", root["event"]);
    fact("rr", root["rr_version"]);
    if (!root["simulated"]) fact("judged by its id alone", root["cpu_model"]);
    fact("taskset", root["taskset"]);
  }

  void put_finding(const Finding& finding) {
    put("checks", finding.id,
        fmt::format("{}{}{}", to_string(finding.status), finding.quirk.empty() ? "" : ": ", finding.quirk));
    if (finding.id != "portability") return;
    const std::string traits = to_string(finding.observed);
    for (const std::string_view whole : split(traits, ';')) {
      const std::string_view trait = trim(whole);
      const bool is_width = trait.ends_with(" addresses");
      put("host", is_width ? "addresses" : std::string(trait.substr(0, trait.find(' '))), std::string(trait));
    }
  }

  // Tick codes differ between hosts, so rows go by the first word of the event's name.
  void put_accuracy(const Accuracy& accuracy) {
    const auto kind = [](const std::string& event) { return event.substr(0, event.find(' ')); };
    for (const AccuracyRow& row : accuracy.rows) {
      const uint64_t spread = row.greatest - row.least;
      put("accuracy", fmt::format("error of {}: {}", kind(row.event), row.probe),
          format_error(row.error()) + (spread == 0 ? "" : ", spread " + group_digits(spread)));
    }
    for (const SkidHistogram& skid : accuracy.skids) {
      put("accuracy", "skid of " + kind(skid.event),
          skid.buckets.empty() ? "no interrupts" : "up to " + group_digits(skid.buckets.back().greatest));
    }
  }

 private:
  Comparison& comparison_;
  size_t column_;
  std::map<std::pair<std::string, std::string>, size_t> index_;
};

void add_blocker(const JsonField& check, const Finding& finding, Comparison::Host& host) {
  auto blocker = std::ranges::find(host.blockers, finding.quirk, &Comparison::Blocker::quirk);
  if (blocker == host.blockers.end()) {
    blocker = host.blockers.insert(blocker, {finding.quirk, finding.cause, finding.remedy, finding.who});
  }
  const std::string cpus = check["cpus"] && !host.taskset.empty() ? " on CPUs " + check["cpus"].text() : "";
  blocker->evidence.push_back(fmt::format("{}{}: {}", finding.id, cpus, finding.evidence));
  // Results of the first release have only the level.
  for (const std::string& verdict : check["blocks"] ? check["blocks"].texts() : verdicts_blocked_by(finding)) {
    if (std::ranges::count(blocker->blocks, verdict) == 0) blocker->blocks.push_back(verdict);
  }
}

std::string label_of(const Comparison::Host& host) {
  return host.file + (host.simulated.empty() ? "" : " (SIMULATED)");
}

void add_section(const Comparison& comparison, const std::string& title, Page& page) {
  Page::Table table{{"", ""}};
  for (const Comparison::Host& host : comparison.hosts) table.headings.push_back(label_of(host));
  bool marked = false;
  for (const Comparison::Row& row : comparison.rows) {
    if (row.section != to_lower(title)) continue;
    marked |= row.differs();
    auto& cells = table.rows.emplace_back(std::vector<std::string>{row.name, row.differs() ? "*" : ""});
    for (const std::string& value : row.values) cells.push_back(value.empty() ? "-" : value);
  }
  if (table.rows.empty()) return;
  page.blocks.emplace_back(Page::Heading{title + (marked ? " (* marks a row that differs)" : "")});
  page.blocks.emplace_back(std::move(table));
}

void add_blockers(const Comparison::Host& host, Page& page) {
  if (host.blockers.empty()) page.blocks.emplace_back(Page::Paragraph{label_of(host) + " has no blocker."});
  size_t number = 0;
  for (const Comparison::Blocker& blocker : host.blockers) {
    page.blocks.emplace_back(Page::Heading{
        fmt::format("Blocker {} of {}: {} [{}]", ++number, label_of(host), capitalised(blocker.cause), blocker.quirk)});
    Page::Table table{{}, {{"Blocks", join(blocker.blocks, ", ")}}};
    for (const std::string& evidence : blocker.evidence) table.rows.push_back({"Evidence", evidence});
    table.rows.push_back({"Remedy", blocker.remedy});
    table.rows.push_back({"Who", "the " + blocker.who});
    page.blocks.emplace_back(std::move(table));
  }
  if (host.taskset.empty()) return;
  page.blocks.emplace_back(
      Page::Paragraph{fmt::format("To use only the CPUs of {} that pass: taskset -c {}", host.file, host.taskset)});
}

}  // namespace

bool Comparison::Row::differs() const {
  return std::ranges::adjacent_find(values, std::not_equal_to{}) != values.end();
}

Comparison compare_results(std::span<const std::string> paths) {
  Comparison comparison{std::vector<Comparison::Host>(paths.size())};
  for (size_t i = 0; i < paths.size(); ++i) {
    const JsonField root = JsonField::parse(read_file(paths[i], result_size_limit), paths[i],
                                            "give files that 'pmucheck --format json -o FILE' wrote");
    root.check_schema(1);
    ColumnWriter column(comparison, i);
    for (const Level level : verdict_levels) {
      const std::string name(to_string(level));
      const JsonField verdict = root["verdicts"][name];
      // Results of the first release have no verdict on software.
      if (verdict || level != Level::software)
        column.put("verdicts", name, std::string(to_string(read_verdict(verdict))));
    }
    const auto text = [&](const char* key) { return root[key] ? root[key].text() : ""; };
    Comparison::Host& host = comparison.hosts[i] = {paths[i], text("simulated"), text("taskset")};
    column.put_host(root);
    for (const JsonField& check : root["checks"].elements()) {
      const Finding finding = read_finding(check);
      column.put_finding(finding);
      // A warning may stand for a failure of another verdict than the one that was required.
      const bool blocks_hardware =
          finding.status == Status::warn && finding.level != Level::software && !check["blocks"].elements().empty();
      if (finding.status == Status::fail || blocks_hardware) add_blocker(check, finding, host);
    }
    column.put_accuracy(read_accuracy(root["accuracy"]));
  }
  return comparison;
}

Page comparison_page(const Comparison& comparison) {
  Page page{"pmucheck: hosts side by side"};
  for (const Comparison::Host& host : comparison.hosts) {
    if (host.simulated.empty()) continue;
    page.blocks.emplace_back(Page::Paragraph{
        fmt::format("SIMULATED: {} is the scenario '{}', not a real machine.", host.file, host.simulated), true});
  }
  if (std::ranges::none_of(comparison.rows, &Comparison::Row::differs)) {
    page.blocks.emplace_back(Page::Paragraph{"Nothing differs."});
  }
  add_section(comparison, "Verdicts", page);
  for (const Comparison::Host& host : comparison.hosts) add_blockers(host, page);
  for (const char* title : {"Host", "Checks", "Accuracy"}) add_section(comparison, title, page);
  return page;
}

std::string format_json(const Comparison& comparison) {
  const auto nullable = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  Json json{{"schema", 1}};
  for (const Comparison::Host& host : comparison.hosts) {
    Json blockers = Json::array();
    for (const Comparison::Blocker& each : host.blockers) {
      blockers.push_back({{"quirk", each.quirk},
                          {"cause", each.cause},
                          {"remedy", each.remedy},
                          {"who", each.who},
                          {"evidence", each.evidence},
                          {"blocks", each.blocks}});
    }
    json["files"].push_back(host.file);
    json["simulated"].push_back(nullable(host.simulated));
    json["taskset"].push_back(nullable(host.taskset));
    json["blockers"].push_back(std::move(blockers));
  }
  for (const Comparison::Row& row : comparison.rows) {
    Json values = Json::array();
    for (const std::string& value : row.values) values.push_back(nullable(value));
    json["rows"].push_back(
        {{"section", row.section}, {"name", row.name}, {"values", values}, {"differs", row.differs()}});
  }
  return dump_json(json) + "\n";
}

}  // namespace tally::checks
