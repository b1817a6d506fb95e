#include "core/version.h"
#include "report/export/exports.h"
#include "report/export/tracks.h"
#include "report/text/text_report.h"

namespace tally::report {
namespace {

void write_speedscope_track(JsonWriter& json, const EventList& list, const Track& track) {
  // A run of samples with one stack looks the same as a single heavier one.
  std::vector<NodeId> paths;
  std::vector<uint64_t> weights;
  for (const ListedEvent* entry : track.entries) {
    if (paths.empty() || paths.back() != entry->path) {
      paths.push_back(entry->path);
      weights.push_back(0);
    }
    weights.back() += entry->weight;
  }
  json.field("type", "sampled");
  json.field("name",
             fmt::format("{} ({}), {}", track.thread->name, raw(track.thread->tid), describe_event(*track.event)));
  json.field("unit", track.event->unit == trace::Unit::nanoseconds ? "nanoseconds" : "none");
  json.field("startValue", 0);
  json.field("endValue", track.total);
  json.key("samples").array(paths, [&](NodeId path) { json.values(list.paths.labels_to(path)); });
  json.key("weights").values(weights);
}

}  // namespace

void write_speedscope(Output& out, const Profile& profile, const EventList& list) {
  JsonWriter json(out);
  const auto write_frame = [&](LabelId id) {
    json.field("name", list.labels[id].name);
    // speedscope tells functions of one name apart by their files.
    const std::string_view file = list.labels.file_path(id);
    if (list.labels[id].is_code()) json.field("file", file.empty() ? list.labels.module_path(id) : file);
    if (list.labels[id].line != 0) json.field("line", list.labels[id].line);
  };
  json.object([&] {
    json.field("$schema", "https://www.speedscope.app/file-format-schema.json");
    json.field("exporter", fmt::format("tally@{}", version()));
    json.field("name", format_command(profile.catalog->header));
    json.key("shared").object([&] {
      json.key("frames").array([&] {
        for (LabelId id = 0; id < list.labels.size(); ++id) json.object([&] { write_frame(id); });
      });
    });
    json.key("profiles").array(split_into_tracks(profile, list), [&](const Track& track) {
      json.object([&] { write_speedscope_track(json, list, track); });
    });
  });
}

}  // namespace tally::report
