#include <array>

#include "report/export/exports.h"
#include "report/model/value_text.h"

namespace tally::report {
namespace {

constexpr int report_schema = 1;

void write_facts(JsonWriter& json, const trace::Facts& facts) {
  json.object([&] {
    for (const auto& [name, value] : facts) json.field(name, value);
  });
}

void write_event_info(JsonWriter& json, const EventInfo& event, const Figure& shown) {
  json.object([&] {
    json.field("name", event.name);
    json.field("engine", event.engine);
    json.field("quality", to_string(event.quality));
    json.field("unit", event.unit == trace::Unit::nanoseconds ? "nanoseconds" : "count");
    json.field("period", event.period);
    json.field("total", event.total);
    json.field("lost", event.lost);
    json.field("recorded", event.recorded.value);
    json.field("samples", event.recorded.samples);
    json.field("selected", event.selected.value);
    json.field("truncated", event.truncated.value);
    json.field("shown", shown.value);
    if (!event.note.empty()) json.field("note", event.note);
  });
}

void write_region(JsonWriter& json, const Profile& profile, const trace::Region& region) {
  json.object([&] {
    json.field("name", region.name);
    json.field("entries", region.entries);
    json.key("counts").object([&] {
      for (const EventInfo& event : profile.events) {
        if (region.counts.contains(event.index)) json.field(event.name, region.counts.at(event.index));
      }
    });
  });
}

void write_tables(JsonWriter& json, const trace::Catalog& catalog) {
  json.key("threads").array(std::span(catalog.threads).subspan(1), [&](const trace::Thread& thread) {
    json.object([&] {
      json.field("pid", raw(thread.pid));
      json.field("tid", raw(thread.tid));
      json.field("name", thread.name);
    });
  });
  json.key("modules").array(std::span(catalog.modules).subspan(1), [&](const trace::Module& module) {
    json.object([&] {
      json.field("path", module.path);
      json.field("build_id", module.build_id);
      if (!module.symbol_hint.empty()) json.field("symbol_hint", module.symbol_hint);
    });
  });
}

void write_label_fields(JsonWriter& json, const Labels& labels, LabelId id) {
  const Label& label = labels[id];
  json.field("name", label.name);
  json.field("kind", label.key ? to_string(*label.key) : "special");
  if (label.function != 0 && label.function != id) json.field("function", labels.function_name(id));
  if (label.module != trace::ModuleId::unknown) json.field("module", labels.module_path(id));
  if (label.file != trace::StringId::empty) json.field("file", labels.file_path(id));
  if (label.line != 0) json.field("line", label.line);
  if (label.address != 0) json.field("address", hex({label.address}));
  if (label.inlined) json.field("inlined", true);
  if (label.marks.kernel) json.field("kernel", true);
}

void write_figures(JsonWriter& json, const CallTree& tree, const std::string& name, std::span<const Figure> figures) {
  const std::vector<EventInfo>& events = tree.profile().events;
  bool any_sampled = false;
  json.key(name).object([&] {
    for (size_t i = 0; i < events.size(); ++i) {
      json.field(events[i].name, figures[i].value);
      any_sampled |= events[i].sampled;
    }
  });
  if (!any_sampled) return;
  json.key(name + "_error").object([&] {
    for (size_t i = 0; i < events.size(); ++i) {
      if (events[i].sampled) json.field(events[i].name, sampling_error(figures[i], tree.whole()[i]));
    }
  });
}

void write_extras(JsonWriter& json, const Extras& extras) {
  if (extras.calls != 0) json.field("calls", extras.calls);
  if (extras.executions != 0) json.field("executions", extras.executions);
  if (extras.branches != 0) {
    json.field("taken", extras.taken);
    json.field("not_taken", extras.branches - std::min(extras.branches, extras.taken));
  }
  if (extras.timed != 0) {
    json.field("mean_latency", static_cast<double>(extras.latency) / static_cast<double>(extras.timed));
  }
}

void write_view_row(JsonWriter& json, const View& view, const ViewRow& row) {
  const CallTree& tree = view.tree();
  json.field("id", row.id);
  if (view.kind() == ViewKind::tree) {
    const auto node = static_cast<NodeId>(row.id);
    json.field("parent", node == root_node ? std::nullopt : std::optional(tree[node].parent));
    json.field("depth", tree.depth(node));
  }
  if (row.role != Role::row) json.field("role", to_string(row.role));
  if (row.group != root_node) {
    json.key("groups").array(view.groups_of(row), [&](LabelId group) { json.value(tree.labels()[group].name); });
  }
  write_label_fields(json, tree.labels(), row.label);
  const bool is_neighbour = row.role == Role::caller || row.role == Role::callee;
  if (!tree.profile().flat || !is_neighbour) {
    write_figures(json, tree, "self", row.self);
    if (!tree.profile().flat || view.kind() == ViewKind::tree) write_figures(json, tree, "total", row.total);
  }
  write_extras(json, row.extras);
}

void write_values(JsonWriter& json, const trace::Catalog& catalog, const trace::Values& values) {
  json.key("values").object([&] {
    for (size_t i = 0; i < trace::slot_count; ++i) {
      if (values.has(static_cast<trace::Slot>(i))) json.field(trace::slot_names[i], hex({values.numbers[i]}));
    }
  });
  if (const std::string_view failure = failure_of(catalog, values); !failure.empty()) json.field("error", failure);
  const std::vector<trace::Field>& fields = catalog[values.signature].fields;
  if (fields.empty()) return;
  json.key("fields").array(fields, [&](const trace::Field& field) {
    const std::string text = describe_value(catalog, values, field);
    if (text.empty()) return;
    json.object([&] {
      json.field("name", name_of(field));
      if (!field.type.empty()) json.field("type", field.type);
      if (values.has(field.slot)) json.field("value", trace::slot_names[index_of(field.slot)]);
      json.field("text", text);
    });
  });
}

void write_listed_event(JsonWriter& json, const Profile& profile, const EventList& list, const ListedEvent& event) {
  const trace::Catalog& catalog = *profile.catalog;
  json.field("time", event.time);
  json.field("event", profile.events[event.column].name);
  json.field("weight", event.weight);
  json.field("pid", raw(catalog[event.thread].pid));
  json.field("tid", raw(catalog[event.thread].tid));
  json.field("thread", catalog[event.thread].name);
  if (event.cpu >= 0) json.field("cpu", event.cpu);
  if (event.state != trace::ThreadState::unknown) json.field("state", to_string(event.state));
  const EventDetail& detail = list.details[event.detail];
  if (detail.data_address) {
    json.field("data_address", hex({*detail.data_address}));
    json.field("data", describe_data(catalog, detail.data, *detail.data_address));
  }
  if (detail.latency != 0) json.field("latency", detail.latency);
  if (detail.data_source != 0) json.field("data_source", describe_data_source(detail.data_source));
  if (detail.tick) json.field("tick", *detail.tick);
  if (detail.values != 0) write_values(json, catalog, list.values[detail.values]);
  const std::vector<LabelId> path = list.paths.labels_to(event.path);
  json.key("stack").array(path, [&](LabelId id) { json.value(list.labels.function_name(id)); });
  json.key("place").object([&] { write_label_fields(json, list.labels, path.back()); });
}

}  // namespace

void write_summary_fields(JsonWriter& json, const Profile& profile, std::span<const Figure> shown) {
  constexpr std::array<std::string_view, 3> contents = {"samples", "exact_paths", "exact_flat"};
  const trace::Catalog& catalog = *profile.catalog;
  json.key("command").values(catalog.header.command);
  json.field("content", contents.at(static_cast<size_t>(catalog.header.content)));
  json.field("complete", catalog.complete);
  json.field("exit_status", profile.exit_status());
  json.field("wall_time", catalog.summary.wall_time);
  write_facts(json.key("host"), catalog.summary.host);
  write_facts(json.key("conditions"), catalog.summary.conditions);
  json.key("notes").values(profile.notes);
  json.key("warnings").values(warnings_for(profile));
  json.key("events").array([&] {
    for (size_t i = 0; i < profile.events.size(); ++i) write_event_info(json, profile.events[i], shown[i]);
  });
  json.key("regions").array(catalog.summary.regions,
                            [&](const trace::Region& region) { write_region(json, profile, region); });
  write_tables(json, catalog);
}

void write_json(Output& out, const View& view, std::string_view query) {
  JsonWriter json(out, 2);
  json.object([&] {
    json.field("schema", report_schema);
    write_summary_fields(json, view.tree().profile(), view.tree().whole());
    json.field("query", query);
    json.field("view", to_string(view.kind()));
    json.field("omitted", view.omitted());
    json.key("rows").array(
        [&] { view.for_each_row([&](const ViewRow& row) { json.object([&] { write_view_row(json, view, row); }); }); });
  });
}

void write_json(Output& out, const Profile& profile, const EventList& list, std::string_view query) {
  JsonWriter json(out, 2);
  json.object([&] {
    json.field("schema", report_schema);
    write_summary_fields(json, profile, list.whole);
    json.field("query", query);
    json.field("view", to_string(ViewKind::events));
    json.field("omitted", list.omitted());
    json.key("rows").array(list.events, [&](const ListedEvent& event) {
      json.object([&] { write_listed_event(json, profile, list, event); });
    });
  });
}

}  // namespace tally::report
