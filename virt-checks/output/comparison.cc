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
    if (is_new) comparison_.rows.push_back({section, name, std::vector<std::string>(comparison_.files.size())});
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

}  // namespace

bool Comparison::Row::differs() const {
  return std::ranges::adjacent_find(values, std::not_equal_to{}) != values.end();
}

Comparison compare_results(std::span<const std::string> paths) {
  Comparison comparison{{paths.begin(), paths.end()}};
  for (size_t i = 0; i < paths.size(); ++i) {
    const JsonField root = JsonField::parse(read_file(paths[i], result_size_limit), paths[i],
                                            "give files that 'pmucheck --format json -o FILE' wrote");
    root.check_schema(1);
    const Verdicts verdicts = read_verdicts(root["verdicts"]);
    comparison.simulated.push_back(root["simulated"] ? root["simulated"].text() : "");
    ColumnWriter column(comparison, i);
    column.put_host(root);
    for (const Level level : verdict_levels) {
      column.put("verdicts", std::string(to_string(level)), std::string(to_string(verdicts[level])));
    }
    for (const JsonField& check : root["checks"].elements()) column.put_finding(read_finding(check));
    column.put_accuracy(read_accuracy(root["accuracy"]));
  }
  return comparison;
}

Page comparison_page(const Comparison& comparison) {
  Page page{"pmucheck: hosts side by side"};
  std::vector<std::string> headings{"", ""};
  for (size_t i = 0; i < comparison.files.size(); ++i) {
    const bool simulated = !comparison.simulated[i].empty();
    headings.push_back(comparison.files[i] + (simulated ? " (SIMULATED)" : ""));
    if (!simulated) continue;
    page.blocks.emplace_back(Page::Paragraph{fmt::format("SIMULATED: {} is the scenario '{}', not a real machine.",
                                                         comparison.files[i], comparison.simulated[i]),
                                             true});
  }
  for (const char* title : {"Host", "Verdicts", "Checks", "Accuracy"}) {
    Page::Table table{headings};
    for (const Comparison::Row& row : comparison.rows) {
      if (row.section != to_lower(title)) continue;
      auto& cells = table.rows.emplace_back(std::vector<std::string>{row.name, row.differs() ? "*" : ""});
      for (const std::string& value : row.values) cells.push_back(value.empty() ? "-" : value);
    }
    if (table.rows.empty()) continue;
    page.blocks.emplace_back(Page::Heading{title});
    page.blocks.emplace_back(std::move(table));
  }
  const auto differences = std::ranges::count_if(comparison.rows, &Comparison::Row::differs);
  page.blocks.emplace_back(Page::Paragraph{
      differences == 0 ? "Nothing differs." : fmt::format("Rows that differ are marked with *: {}.", differences)});
  return page;
}

std::string format_json(const Comparison& comparison) {
  const auto nullable = [](const std::vector<std::string>& texts) {
    Json list = Json::array();
    for (const std::string& text : texts) list.push_back(text.empty() ? Json() : Json(text));
    return list;
  };
  Json json{{"schema", 1}, {"files", comparison.files}, {"simulated", nullable(comparison.simulated)}};
  for (const Comparison::Row& row : comparison.rows) {
    json["rows"].push_back(
        {{"section", row.section}, {"name", row.name}, {"values", nullable(row.values)}, {"differs", row.differs()}});
  }
  return dump_json(json) + "\n";
}

}  // namespace tally::checks
