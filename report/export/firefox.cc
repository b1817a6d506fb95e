// The Firefox Profiler's processed format, which unlike its Gecko format keeps the weights of samples. This is an old
// version of it; the profiler upgrades it on loading.
#include <algorithm>

#include "core/files.h"
#include "core/text.h"
#include "report/export/exports.h"
#include "report/export/tracks.h"
#include "report/text/text_report.h"

namespace tally::report {
namespace {

constexpr int gecko_version = 24;
constexpr int processed_version = 49;
constexpr int library_resource = 1;

double milliseconds(uint64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e6; }

// Numbers values in the order of their first use.
template <typename Value>
class Numbering {
 public:
  size_t operator()(const Value& value) {
    const auto [entry, is_new] = numbers_.try_emplace(value, values_.size());
    if (is_new) values_.push_back(value);
    return entry->second;
  }
  bool contains(const Value& value) const { return numbers_.contains(value); }
  const std::vector<Value>& values() const { return values_; }

 private:
  std::map<Value, size_t> numbers_;
  std::vector<Value> values_;
};

// Each thread has tables of its own, stored by column.
class FirefoxThread {
 public:
  FirefoxThread(JsonWriter& json, const Profile& profile, const EventList& list, const Track& track)
      : json_(json), profile_(profile), list_(list), labels_(list.labels), track_(track) {}

  void write() {
    const trace::Thread& thread = *track_.thread;
    const bool names_event = profile_.events.size() > 1;
    json_.field("name", names_event ? fmt::format("{}: {}", thread.name, track_.event->name) : thread.name);
    // The profiler shows one main thread for each process.
    json_.field("isMainThread", thread.tid == main_thread(thread.pid) && !names_event);
    json_.field("processType", "default");
    json_.field("processName", thread.name);
    json_.field("pid", std::to_string(raw(thread.pid)));
    json_.field("tid",
                fmt::format("{}{}", raw(thread.tid), names_event ? fmt::format(".{}", track_.event->index) : ""));
    for (const char* name : {"processStartupTime", "registerTime"}) json_.field(name, 0);
    for (const char* name : {"processShutdownTime", "unregisterTime"}) json_.key(name).raw("null");
    json_.key("pausedRanges").raw("[]");
    // Each table numbers the rows of the next.
    json_.key("samples").object([&] { write_samples(); });
    json_.key("stackTable").object([&] { write_stacks(); });
    json_.key("frameTable").object([&] { write_frames(); });
    json_.key("funcTable").object([&] { write_functions(); });
    json_.key("resourceTable").object([&] { write_resources(); });
    json_.key("markers").object(
        [&] { constants(0, "", {"name", "startTime", "endTime", "phase", "category", "data"}); });
    json_.key("nativeSymbols").object([&] { constants(0, "", {"libIndex", "address", "name", "functionSize"}); });
    json_.key("stringArray").values(strings_.values());
  }

 private:
  template <typename Rows, typename Cell>
  void column(std::string_view name, const Rows& rows, const Cell& cell) {
    json_.key(name).array(rows, [&](const auto& item) { json_.value(cell(item)); });
  }

  void fill(size_t length, std::string_view value, std::initializer_list<const char*> names) {
    for (const char* name : names) {
      json_.key(name).array([&] {
        for (size_t i = 0; i < length; ++i) json_.raw(value);
      });
    }
  }

  // Ends a table.
  void constants(size_t length, std::string_view value, std::initializer_list<const char*> names) {
    fill(length, value, names);
    json_.field("length", length);
  }

  // A stack's prefix must be an earlier row.
  size_t stack_row(NodeId path) {
    std::vector<NodeId> missing;
    for (NodeId node = path; node != root_node && !stacks_.contains(node); node = list_.paths.nodes[node].parent) {
      missing.push_back(node);
    }
    for (size_t i = missing.size(); i-- > 0;) stacks_(missing[i]);
    return stacks_(path);
  }

  int category_of(LabelId id) const {
    if (!labels_[id].is_code()) return 0;
    return labels_[id].marks.kernel ? 2 : 1;
  }

  void write_samples() {
    const bool is_time = track_.event->unit == trace::Unit::nanoseconds;
    column("stack", track_.entries, [&](const ListedEvent* entry) { return stack_row(entry->path); });
    // An exact profile has no times, so its paths are set a millisecond apart.
    double next = 0;
    column("time", track_.entries,
           [&](const ListedEvent* entry) { return profile_.is_exact() ? next++ : milliseconds(entry->time); });
    json_.key("weight").array(track_.entries, [&](const ListedEvent* entry) {
      is_time ? json_.value(milliseconds(entry->weight)) : json_.value(entry->weight);
    });
    json_.field("weightType", is_time ? "tracing-ms" : "samples");
    json_.field("length", track_.entries.size());
  }

  void write_stacks() {
    const std::vector<Node>& nodes = list_.paths.nodes;
    column("prefix", stacks_.values(), [&](NodeId node) {
      return nodes[node].parent == root_node ? std::nullopt : std::optional(stacks_(nodes[node].parent));
    });
    column("frame", stacks_.values(), [&](NodeId node) { return frames_(nodes[node].label); });
    column("category", stacks_.values(), [&](NodeId node) { return category_of(nodes[node].label); });
    constants(stacks_.values().size(), "0", {"subcategory"});
  }

  void write_frames() {
    const std::vector<LabelId>& frames = frames_.values();
    column("func", frames,
           [&](LabelId id) { return functions_(labels_[id].key == Key::address ? labels_[id].function : id); });
    column("category", frames, [&](LabelId id) { return category_of(id); });
    column("line", frames,
           [&](LabelId id) { return labels_[id].line != 0 ? std::optional(labels_[id].line) : std::nullopt; });
    fill(frames.size(), "-1", {"address"});
    fill(frames.size(), "0", {"inlineDepth", "subcategory", "innerWindowID"});
    constants(frames.size(), "null", {"nativeSymbol", "implementation", "column"});
  }

  void write_functions() {
    const std::vector<LabelId>& functions = functions_.values();
    column("name", functions, [&](LabelId id) { return strings_(labels_[id].name); });
    column("resource", functions, [&](LabelId id) {
      return labels_[id].module == trace::ModuleId::unknown ? -1 : static_cast<int>(modules_(labels_[id].module));
    });
    column("fileName", functions, [&](LabelId id) {
      return labels_.file_path(id).empty() ? std::nullopt : std::optional(strings_(labels_.file_path(id)));
    });
    fill(functions.size(), "false", {"isJS", "relevantForJS"});
    constants(functions.size(), "null", {"lineNumber", "columnNumber"});
  }

  void write_resources() {
    column("lib", modules_.values(), [](trace::ModuleId id) { return row(id) - 1; });
    column("name", modules_.values(),
           [&](trace::ModuleId id) { return strings_(base_name((*profile_.catalog)[id].path)); });
    fill(modules_.values().size(), std::to_string(library_resource), {"type"});
    constants(modules_.values().size(), "null", {"host"});
  }

  JsonWriter& json_;
  const Profile& profile_;
  const EventList& list_;
  const Labels& labels_;
  const Track& track_;
  Numbering<NodeId> stacks_;
  Numbering<LabelId> frames_;
  Numbering<LabelId> functions_;
  Numbering<trace::ModuleId> modules_;
  Numbering<std::string_view> strings_;
};

void write_firefox_meta(JsonWriter& json, const Profile& profile) {
  const trace::Header& header = profile.catalog->header;
  const EventInfo& first = profile.events[0];
  std::vector<std::string> title = {format_command(header)};
  for (const EventInfo& event : profile.events) title.push_back(describe_event(event));
  json.field("version", gecko_version);
  json.field("preprocessedProfileVersion", processed_version);
  json.field("interval", first.unit == trace::Unit::nanoseconds && first.period > 1 ? milliseconds(first.period) : 1);
  json.field("startTime", header.start_date / 1'000'000);
  json.field("processType", 0);
  json.field("product", join(title, "; "));
  json.field("symbolicated", true);
  json.key("markerSchema").raw("[]");
  json.key("categories")
      .raw(R"([{"name":"Other","color":"grey","subcategories":["Other"]},)"
           R"({"name":"User","color":"yellow","subcategories":["Other"]},)"
           R"({"name":"Kernel","color":"orange","subcategories":["Other"]}])");
}

void write_firefox_library(JsonWriter& json, const trace::Module& module) {
  for (const char* field : {"name", "debugName"}) json.field(field, base_name(module.path));
  for (const char* field : {"path", "debugPath"}) json.field(field, module.path);
  for (const char* field : {"arch", "breakpadId"}) json.field(field, "");
  json.field("codeId", module.build_id);
}

}  // namespace

void write_firefox(Output& out, const Profile& profile, const EventList& list) {
  JsonWriter json(out);
  json.object([&] {
    json.key("meta").object([&] { write_firefox_meta(json, profile); });
    json.key("libs").array(std::span(profile.catalog->modules).subspan(1), [&](const trace::Module& module) {
      json.object([&] { write_firefox_library(json, module); });
    });
    json.key("threads").array(split_into_tracks(profile, list), [&](const Track& track) {
      json.object([&] { FirefoxThread(json, profile, list, track).write(); });
    });
  });
}

}  // namespace tally::report
