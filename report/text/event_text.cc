#include <algorithm>
#include <set>

#include "core/escape.h"
#include "core/files.h"
#include "core/text.h"
#include "report/model/value_text.h"
#include "report/text/columns.h"
#include "report/text/text_report.h"

namespace tally::report {
namespace {

class EventPrinter {
 public:
  EventPrinter(const Profile& profile, const EventList& list)
      : profile_(profile), list_(list), names_(list.labels.size()), threads_(profile.catalog->threads.size()) {
    for (const EventInfo& event : profile.events) {
      events_.push_back(printable(event.name));
      with_weights_ |= event.sampled || event.weighted;
    }
  }

  std::vector<std::string> titles() const {
    const auto any = [&](auto predicate) { return std::ranges::any_of(list_.events, predicate); };
    return {"Seconds",
            list_.has_ticks() ? "Tick" : "",
            "Thread",
            any([](const ListedEvent& event) { return event.cpu >= 0; }) ? "CPU" : "",
            "Event",
            with_weights_ ? "Weight" : "",
            any([](const ListedEvent& event) { return event.state == trace::ThreadState::blocked; }) ? "State" : "",
            std::ranges::any_of(list_.details, &EventDetail::has_data) ? "Data" : "",
            list_.has_values() ? "Values" : "",
            "Stack, innermost first"};
  }

  // All but the stack.
  std::vector<std::string> cells(const ListedEvent& event) {
    std::string& thread = threads_[row(event.thread)];
    if (thread.empty()) {
      const trace::Thread& known = (*profile_.catalog)[event.thread];
      thread = fmt::format("{} ({})", printable(known.name), raw(known.tid));
    }
    const EventDetail& detail = list_.details[event.detail];
    return {fmt::format("{}.{:06}", event.time / 1'000'000'000, event.time / 1000 % 1'000'000),
            detail.tick ? std::to_string(*detail.tick) : "",
            thread,
            event.cpu >= 0 ? std::to_string(event.cpu) : "",
            events_[event.column],
            with_weights_ ? format_amount(event.weight, profile_.events[event.column].unit) : "",
            event.state == trace::ThreadState::blocked ? "blocked" : "",
            describe(detail),
            detail.values != 0 ? printable(describe_values(*profile_.catalog, list_.values[detail.values])) : ""};
  }

  void write_stack(Output& out, NodeId node) {
    const std::vector<Node>& nodes = list_.paths.nodes;
    out << name(nodes[node].label);
    const Label& place = list_.labels[nodes[node].label];
    if (place.line != 0) {
      out.print(" ({}:{})", printable(base_name(list_.labels.file_path(nodes[node].label))), place.line);
    }
    while ((node = nodes[node].parent) != root_node) out << " < " << name(nodes[node].label);
  }

 private:
  const std::string& name(LabelId id) {
    if (names_[id].empty()) names_[id] = printable(list_.labels.function_name(id));
    return names_[id];
  }

  std::string describe(const EventDetail& detail) const {
    std::vector<std::string> parts;
    if (detail.data_address) parts.push_back(hex({*detail.data_address}));
    if (detail.data_address && detail.data != trace::DataId::none) {
      parts.push_back(printable(describe_data(*profile_.catalog, detail.data, *detail.data_address)));
    }
    if (detail.data_source != 0) parts.push_back(describe_data_source(detail.data_source));
    if (detail.latency != 0) parts.push_back(fmt::format("{} cycles", detail.latency));
    return join(parts, " ");
  }

  const Profile& profile_;
  const EventList& list_;
  bool with_weights_ = false;
  std::vector<std::string> events_;
  std::vector<std::string> names_;
  std::vector<std::string> threads_;
};

void write_value_types(Output& out, const trace::Catalog& catalog, const EventList& list, const Palette& palette) {
  std::set<trace::SignatureId> used;
  for (const ListedEvent& event : list.events) {
    if (event.detail != 0) used.insert(list.values[list.details[event.detail].values].signature);
  }
  std::set<std::string> lines;
  for (const trace::SignatureId id : used) {
    const std::string types = describe_types(catalog[id]);
    if (!types.empty()) lines.insert(fmt::format("{} has {}", catalog.header.events[catalog[id].event].name, types));
  }
  for (const std::string& line : lines) out << palette(Style::dim, printable(line)) << "\n";
  if (!lines.empty()) out << "\n";
}

}  // namespace

void write_text(Output& out, const Profile& profile, const EventList& list, const TextStyle& style) {
  // Fitting them all would double the work, and a later cell that is wider only shifts its own line.
  constexpr size_t lines_to_fit = 1000;
  write_value_types(out, *profile.catalog, list, style.palette);
  EventPrinter printer(profile, list);
  const std::vector<std::string> titles = printer.titles();
  Columns columns("rrlrlrllll");
  columns.fit(titles);
  const size_t stride = list.events.size() / lines_to_fit + 1;
  for (size_t i = 0; i < list.events.size(); i += stride) columns.fit(printer.cells(list.events[i]));
  out << style.palette(Style::bold, columns.format(titles)) << "\n";

  const size_t stack_offset = columns.offset(titles.size() - 1);
  for (const ListedEvent& event : list.events) {
    std::string line = columns.format(printer.cells(event)) + "  ";
    out << line.append(stack_offset - std::min(stack_offset, text_width(line)), ' ');
    printer.write_stack(out, event.path);
    out << "\n";
  }
  if (list.omitted() != 0) out.print("\n{} more not shown: see --limit.\n", group_digits(list.omitted()));
}

}  // namespace tally::report
