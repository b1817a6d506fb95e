// One line for each row and event, so that the columns are the same for every trace.
#include "core/escape.h"
#include "core/text.h"
#include "report/export/exports.h"
#include "report/model/value_text.h"

namespace tally::report {
namespace {

std::string blank_unless(bool present, uint64_t value) { return present ? std::to_string(value) : ""; }

std::string event_cells(const EventInfo& event) {
  return fmt::format("{},{},{}", escape_csv(event.name), escape_csv(event.engine), to_string(event.quality));
}

std::string label_cells(const Labels& labels, LabelId id) {
  const Label& label = labels[id];
  return fmt::format("{},{},{},{},{}", label.function != 0 ? escape_csv(labels.function_name(id)) : "",
                     escape_csv(labels.module_path(id)), escape_csv(labels.file_path(id)),
                     blank_unless(label.line != 0, label.line), label.address != 0 ? hex({label.address}) : "");
}

std::string figure_cells(bool present, const EventInfo& event, const Figure& part, const Figure& whole) {
  if (!present) return ",,";
  return fmt::format("{},{:.4f},{}", part.value, percent(part.value, whole.value),
                     event.sampled ? fmt::format("{:.4f}", sampling_error(part, whole)) : "");
}

std::string position_cells(const View& view, const ViewRow& row) {
  const auto node = static_cast<NodeId>(row.id);
  if (view.kind() == ViewKind::tree) {
    return fmt::format("{},{},{},,", node, blank_unless(node != root_node, view.tree()[node].parent),
                       view.tree().depth(node));
  }
  std::vector<std::string> groups;
  for (const LabelId group : view.groups_of(row)) groups.push_back(view.tree().labels()[group].name);
  return fmt::format("{},,,{},{}", row.id, to_string(row.role), escape_csv(join(groups, " / ")));
}

// Each begins with its comma.
std::string value_cells(const trace::Catalog& catalog, const trace::Values& values) {
  std::string cells;
  for (size_t i = 0; i < trace::slot_count; ++i) {
    cells += values.has(static_cast<trace::Slot>(i)) ? "," + hex({values.numbers[i]}) : ",";
  }
  return cells + "," + escape_csv(describe_values(catalog, values));
}

}  // namespace

void write_csv(Output& out, const View& view) {
  const CallTree& tree = view.tree();
  const Profile& profile = tree.profile();
  out << "event,engine,quality,id,parent,depth,role,group,name,function,module,file,line,address,"
         "self,self_percent,self_error,total,total_percent,total_error,calls,executions,taken\n";
  view.for_each_row([&](const ViewRow& row) {
    const bool has_self = !profile.flat || row.role == Role::row || row.role == Role::centre;
    const bool has_total = !profile.flat || view.kind() == ViewKind::tree;
    const std::string place =
        fmt::format("{},{},{}", position_cells(view, row), escape_csv(tree.labels()[row.label].name),
                    label_cells(tree.labels(), row.label));
    for (size_t i = 0; i < profile.events.size(); ++i) {
      const EventInfo& event = profile.events[i];
      out.print("{},{},{},{},{},{},{}\n", event_cells(event), place,
                figure_cells(has_self, event, row.self[i], tree.whole()[i]),
                figure_cells(has_total, event, row.total[i], tree.whole()[i]),
                blank_unless(row.extras.calls != 0, row.extras.calls),
                blank_unless(row.extras.executions != 0, row.extras.executions),
                blank_unless(row.extras.branches != 0, row.extras.taken));
    }
  });
}

void write_csv(Output& out, const Profile& profile, const EventList& list) {
  const trace::Catalog& catalog = *profile.catalog;
  out << "event,engine,quality,time,weight,pid,tid,thread,cpu,state,data_address,data,latency,"
         "function,module,file,line,address,stack";
  const bool has_ticks = list.has_ticks();
  const bool has_values = catalog.signatures.size() > 1;
  out << (has_ticks ? ",tick" : "") << (has_values ? ",arg1,arg2,arg3,arg4,arg5,arg6,ret,old,new,values\n" : "\n");
  for (const ListedEvent& event : list.events) {
    const trace::Thread& thread = catalog[event.thread];
    const EventDetail& detail = list.details[event.detail];
    const std::vector<LabelId> path = list.paths.labels_to(event.path);
    std::string stack;
    for (const LabelId id : path) stack.append(stack.empty() ? "" : ";").append(list.labels.function_name(id));
    out.print(
        "{},{},{},{},{},{},{},{},{},{},{},{},{}", event_cells(profile.events[event.column]), event.time, event.weight,
        raw(thread.pid), raw(thread.tid), escape_csv(thread.name), blank_unless(event.cpu >= 0, event.cpu),
        event.state == trace::ThreadState::unknown ? "" : to_string(event.state),
        detail.data_address ? hex({*detail.data_address}) : "",
        detail.data_address ? escape_csv(describe_data(catalog, detail.data, *detail.data_address)) : "",
        blank_unless(detail.latency != 0, detail.latency), label_cells(list.labels, path.back()), escape_csv(stack));
    if (has_ticks) out << "," << blank_unless(detail.tick.has_value(), detail.tick.value_or(0));
    if (has_values) out << value_cells(catalog, list.values[detail.values]);
    out << "\n";
  }
}

}  // namespace tally::report
