#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/escape.h"
#include "core/files.h"
#include "core/text.h"
#include "report/text/columns.h"
#include "report/text/text_report.h"

namespace tally::report {
namespace {

// Beyond this a tree is indented no further, and its rows give their depth instead.
constexpr size_t indent_limit = 48;
constexpr size_t cells_per_figure = 3;  // amount, percentage and error
constexpr size_t cells_per_event = 2 * cells_per_figure;

using Cells = std::vector<std::string>;

class ViewPrinter {
 public:
  ViewPrinter(const View& view, const TextStyle& style)
      : view_(view), tree_(view.tree()), profile_(tree_.profile()), style_(style) {
    view.for_each_row([&](const ViewRow& row) { extras_ += row.extras; });
    if (profile_.grouping.code != Key::address) extras_.executions = 0;
    if (profile_.grouping.code_key() < Key::line) extras_.branches = 0;
  }

  void print(Output& out) {
    const Cells titles = title_cells();
    Columns columns(std::string(titles.size(), 'r'));
    columns.fit(titles);
    view_.for_each_row([&](const ViewRow& row) { columns.fit(number_cells(row)); });
    if (profile_.events.size() > 1) out << style_.palette(Style::bold, event_titles(columns)) << "\n";
    const size_t name_offset = columns.offset(titles.size());
    const auto line = [&](const Cells& cells, std::string_view name) {
      std::string text = columns.format(cells);
      return text.append(name_offset - text_width(text), ' ').append(name);
    };
    out << style_.palette(Style::bold, line(titles, name_title())) << "\n";

    size_t butterfly = 0;
    view_.for_each_row([&](const ViewRow& row) {
      if (row.role != Role::row && std::exchange(butterfly, row.id) != row.id) out << "\n";
      out << line(number_cells(row), name_cell(row)) << "\n";
    });
    if (view_.omitted() != 0) {
      out.print("\n{} more not shown: see --min-percent and --limit.\n", group_digits(view_.omitted()));
    }
    if (std::ranges::any_of(profile_.events, &EventInfo::sampled)) {
      out << "\n" << style_.palette(Style::dim, "± is the sampling error, at 95% confidence.") << "\n";
    }
  }

 private:
  bool total_is_first() const { return view_.kind() != ViewKind::leaf; }
  bool shows_total() const {
    return view_.kind() == ViewKind::tree || (!profile_.flat && (profile_.grouping.code || tree_.group_depth() == 0));
  }
  // Nearly all of it would be zeros.
  bool shows_self() const { return !view_.is_inverted(); }

  std::string event_titles(Columns& columns) const {
    std::string line;
    for (size_t i = 0; i < profile_.events.size(); ++i) {
      const std::string title = printable(profile_.events[i].name) + "  ";
      const size_t first = i * cells_per_event;
      const auto room = [&] { return columns.offset(first + cells_per_event) - columns.offset(first); };
      if (text_width(title) > room()) columns.widen(first, text_width(title) - room());
      line.append(room() - text_width(title), ' ').append(title);
    }
    return line.substr(0, line.size() - 2);
  }

  std::string name_title() const {
    std::vector<std::string> names;
    names.reserve(profile_.grouping.groups.size() + 1);
    for (const Key key : profile_.grouping.groups) names.emplace_back(to_string(key));
    if (view_.kind() != ViewKind::leaf || profile_.grouping.code || names.empty()) {
      names.emplace_back(to_string(profile_.grouping.code_key()));
    }
    std::string title = join(names, " / ");
    title[0] = to_upper(title)[0];
    if (view_.kind() == ViewKind::butterfly) return title + ", below its callers and above its callees";
    return view_.is_inverted() ? title + ", then its callers" : title;
  }

  Cells title_cells() const {
    Cells cells;
    const auto add = [&](bool wanted, const char* title) {
      cells.resize(cells.size() + cells_per_figure);
      if (wanted) cells[cells.size() - cells_per_figure + (style_.unit == ShownUnit::percent ? 1 : 0)] = title;
    };
    for (size_t i = 0; i < profile_.events.size(); ++i) {
      if (total_is_first()) add(shows_total(), "Total");
      add(shows_self(), "Self");
      if (!total_is_first()) add(shows_total(), "Total");
    }
    cells.emplace_back(extras_.calls != 0 ? "Calls" : "");
    cells.emplace_back(extras_.executions != 0 ? "Executed" : "");
    cells.emplace_back(extras_.branches != 0 ? "Taken" : "");
    cells.emplace_back(extras_.timed != 0 ? "Latency" : "");
    return cells;
  }

  void add_figure(Cells& cells, bool wanted, size_t column, const Figure& part) const {
    cells.resize(cells.size() + cells_per_figure);
    if (!wanted || part.value == 0) return;
    const auto cell = cells.end() - cells_per_figure;
    const EventInfo& event = profile_.events[column];
    const Figure& whole = tree_.whole()[column];
    const bool as_share = style_.unit == ShownUnit::automatic || style_.unit == ShownUnit::percent;
    const trace::Unit unit = style_.unit == ShownUnit::count ? trace::Unit::count : event.unit;
    if (style_.unit != ShownUnit::percent) cell[0] = format_amount(part.value, unit);
    if (as_share) cell[1] = format_percent(part.value, whole.value);
    if (!event.sampled || &part == &whole) return;
    const double error = sampling_error(part, whole);
    // Rounded up, so that no sampled figure shows an error of 0.
    cell[2] = as_share
                  ? fmt::format("±{:.1f}", std::ceil(error * 10) / 10)
                  : "±" + format_amount(static_cast<uint64_t>(error / 100 * static_cast<double>(whole.value)), unit);
  }

  Cells number_cells(const ViewRow& row) const {
    Cells cells;
    for (size_t i = 0; i < profile_.events.size(); ++i) {
      if (total_is_first()) add_figure(cells, shows_total(), i, row.total[i]);
      add_figure(cells, shows_self(), i, row.self[i]);
      if (!total_is_first()) add_figure(cells, shows_total(), i, row.total[i]);
    }
    const Extras& extras = row.extras;
    cells.push_back(extras.calls != 0 ? group_digits(extras.calls) : "");
    cells.push_back(extras_.executions != 0 && extras.executions != 0 ? group_digits(extras.executions) : "");
    cells.push_back(extras_.branches != 0 && extras.branches != 0
                        ? fmt::format("{} of {}", group_digits(extras.taken), group_digits(extras.branches))
                        : "");
    cells.push_back(extras.timed != 0 ? group_digits(extras.latency / extras.timed) : "");
    return cells;
  }

  // A lone child stays in its parent's column, which keeps long chains of calls from running off the screen.
  std::string branches_to(NodeId node) {
    if (node == root_node) return "";
    const NodeId parent = tree_[node].parent;
    guides_.resize(tree_.depth(node));
    std::string guide = guides_.back();
    const bool is_last = tree_.end(node) == tree_.end(parent);
    const bool is_alone = is_last && node == parent + 1;
    std::string lead = guide;
    if (text_width(guide) >= 2 * indent_limit) {
      lead += fmt::format("[depth {}] ", tree_.depth(node));
    } else if (!is_alone) {
      lead += is_last ? "└ " : "├ ";
      guide += is_last ? "  " : "│ ";
    }
    guides_.push_back(std::move(guide));
    return lead;
  }

  std::string whereabouts(LabelId id) const {
    const Labels& labels = tree_.labels();
    const Label& label = labels[id];
    std::vector<std::string> parts;
    if (label.key == Key::address && label.line != 0) {
      parts.push_back(fmt::format("{}:{}", base_name(labels.file_path(id)), label.line));
    }
    if (label.function != 0 && labels.function_name(id) != label.name) parts.push_back(labels.function_name(id));
    if (label.inlined) parts.emplace_back("(inlined)");
    const std::string_view module = base_name(labels.module_path(id));
    if (label.function != 0 && !module.empty() && !label.name.starts_with(std::string(module) + "+")) {
      parts.push_back(module.starts_with('[') ? std::string(module) : fmt::format("[{}]", module));
    }
    return parts.empty() ? "" : "  " + style_.palette(Style::dim, printable(join(parts, " ")));
  }

  std::string name_cell(const ViewRow& row) {
    std::string cell;
    if (view_.kind() == ViewKind::tree) cell = branches_to(static_cast<NodeId>(row.id));
    if (row.role == Role::caller) cell = "  from ";
    if (row.role == Role::callee) cell = "  to ";
    if (cell.empty()) {
      for (const LabelId group : view_.groups_of(row)) cell += printable(tree_.labels()[group].name) + " / ";
    }
    std::string name = printable(tree_.labels()[row.label].name);
    if (row.role == Role::centre) name = style_.palette(Style::bold, name);
    if (row.label == truncated_label) name = style_.palette(Style::yellow, name);
    return cell + name + whereabouts(row.label);
  }

  const View& view_;
  const CallTree& tree_;
  const Profile& profile_;
  const TextStyle& style_;
  Extras extras_;                    // a column is shown if its sum here is not 0
  std::vector<std::string> guides_;  // for each depth: what precedes the children of the node last printed there
};

}  // namespace

void write_text(Output& out, const View& view, const TextStyle& style) {
  const auto is_time = [](const EventInfo& event) { return event.unit == trace::Unit::nanoseconds; };
  if (style.unit == ShownUnit::time && std::ranges::none_of(view.tree().profile().events, is_time)) {
    throw Error("none of the report's events measures time", "use --unit count, or record with -e cpu-clock");
  }
  if (view.tree().size() == 1) {
    out << "Nothing to show: no events were recorded, or the filters leave none.\n";
    return;
  }
  ViewPrinter(view, style).print(out);
}

}  // namespace tally::report
