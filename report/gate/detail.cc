#include "report/gate/detail.h"

#include <zstd.h>

#include <algorithm>

#include "core/error.h"
#include "core/escape.h"
#include "core/files.h"
#include "core/json.h"
#include "core/text.h"

namespace tally::report::gate {
namespace {

using diff::Place;
using diff::Places;
using diff::Profile;

constexpr uint64_t detail_schema = 1;
constexpr int detail_compression_level = 9;
constexpr const char* detail_remedy = "delete it, or run 'tally gate --update'";

Json places_json(const Places& places) {
  std::map<Place, std::map<uint32_t, uint64_t>> functions;
  for (const auto& [place, cost] : places) {
    functions[{printable(place.module), printable(place.function), printable(base_name(place.file))}][place.line] +=
        cost;
  }
  Json rows = Json::array();
  for (const auto& [place, costs] : functions) {
    Json lines = Json::object();
    for (const auto& [line, cost] : costs) lines[std::to_string(line)] = cost;
    rows.push_back(Json::array({place.module, place.function, place.file, std::move(lines)}));
  }
  return rows;
}

// A charge is [module, function, file, line, text, parts].
Json profile_json(const Profile& profile) {
  Json charges = Json::array();
  for (const auto& [place, charge] : profile.charges) {
    charges.push_back(Json::array({printable(place.module), printable(place.function), printable(place.file),
                                   place.line, charge.text, places_json(charge.parts)}));
  }
  return {{"places", places_json(profile.places)},
          {"charges", std::move(charges)},
          {"has_callers", profile.callers == diff::Callers::by_line},
          {"has_estimates", profile.has_estimates}};
}

Profile parse_profile(const JsonField& field) {
  Profile profile = {.places = parse_places(field["places"]),
                     .callers = field["has_callers"].flag() ? diff::Callers::by_line : diff::Callers::unknown,
                     .has_estimates = field["has_estimates"].flag()};
  for (const JsonField& row : field["charges"].elements()) {
    const std::vector<JsonField> fields = row.elements();
    if (fields.size() != 6) row.reject("a line and its parts");
    const auto number = [&](size_t index) { return static_cast<uint32_t>(fields[index].count(UINT32_MAX)); };
    profile.charges[{fields[0].text(), fields[1].text(), fields[2].text(), number(3)}] = {parse_places(fields[5]),
                                                                                          number(4)};
  }
  return profile;
}

Json event_detail(const diff::EventCounts& event) {
  Json regions = Json::object();
  for (const auto& [name, profile] : event.region_profiles) regions[name] = profile_json(profile);
  return {{"run", profile_json(*event.profile)}, {"regions", std::move(regions)}};
}

}  // namespace

Places parse_places(const JsonField& rows) {
  Places places;
  uint64_t room = diff::largest_count;
  for (const JsonField& row : rows.elements()) {
    const std::vector<JsonField> fields = row.elements();
    if (fields.size() != 4) row.reject("a module, a function, a file and its lines");
    Place place = {fields[0].text(), fields[1].text(), fields[2].text()};
    for (const std::string& key : fields[3].keys()) {
      const std::optional<uint64_t> line = parse_unsigned(key, 10);
      if (!line || *line > UINT32_MAX) fields[3].reject("keyed by line numbers");
      place.line = static_cast<uint32_t>(*line);
      const uint64_t cost = fields[3][key].count(room);
      room -= cost;
      places[place] += cost;
    }
  }
  return places;
}

std::string detail_path(const std::string& baseline_path) {
  const size_t end = baseline_path.ends_with(".json") ? baseline_path.rfind('.') : baseline_path.size();
  return baseline_path.substr(0, end) + ".detail.zst";
}

std::string format_detail(const Baseline& baseline) {
  Json benchmarks = Json::object();
  for (const auto& [name, run] : baseline) {
    for (const diff::EventCounts& event : run.events) {
      if (!event.profile) continue;
      benchmarks[name]["totals"] = totals_text(run);
      benchmarks[name]["events"][event.name] = event_detail(event);
    }
  }
  if (benchmarks.empty()) return "";
  const std::string text = dump_json({{"schema", detail_schema}, {"benchmarks", std::move(benchmarks)}}, -1);
  std::string bytes(::ZSTD_compressBound(text.size()), '\0');
  const size_t size = ::ZSTD_compress(bytes.data(), bytes.size(), text.data(), text.size(), detail_compression_level);
  if (::ZSTD_isError(size) != 0) throw Error(fmt::format("cannot compress the detail: {}", ::ZSTD_getErrorName(size)));
  bytes.resize(size);
  return bytes;
}

void add_detail(std::string_view bytes, const std::string& path, Baseline& baseline) {
  const uint64_t size = ::ZSTD_getFrameContentSize(bytes.data(), bytes.size());
  std::string text(size <= default_read_limit ? size : 0, '\0');
  if (text.empty() || ::ZSTD_decompress(text.data(), text.size(), bytes.data(), bytes.size()) != text.size()) {
    throw Error(path + " is damaged", detail_remedy);
  }
  const JsonField root = JsonField::parse(text, path, detail_remedy);
  root.check_schema(detail_schema);
  for (auto& [name, run] : baseline) {
    const JsonField benchmark = root["benchmarks"][name];
    if (!benchmark || benchmark["totals"].text() != totals_text(run)) continue;
    for (diff::EventCounts& event : run.events) {
      const JsonField detail = benchmark["events"][event.name];
      if (!detail) continue;
      event.profile = parse_profile(detail["run"]);
      for (const std::string& region : detail["regions"].keys()) {
        event.region_profiles[region] = parse_profile(detail["regions"][region]);
      }
    }
  }
}

}  // namespace tally::report::gate
