#include <algorithm>
#include <span>

#include "core/json.h"
#include "report/diff/diff.h"

namespace tally::report::diff {
namespace {

Json figure_json(const Figure& figure) {
  return {{"value", figure.value}, {"quality", to_string(figure.quality)}, {"engine", figure.engine}};
}

Json with_change(Json row, Change change) {
  row.update({{"old", change.before}, {"new", change.after}, {"delta", change.delta()}});
  return row;
}

Json row_json(const FunctionChange& function) {
  return with_change({{"function", function.function}, {"module", function.module}}, function.change);
}

Json row_json(const LineChange& line) {
  Json row = with_change({{"function", line.place.function},
                          {"module", line.place.module},
                          {"file", line.place.file},
                          {"line", line.place.line},
                          {"moved_from", line.moved_from ? Json(*line.moved_from) : Json()}},
                         line.change);
  for (const FunctionChange& part : line.parts) row["parts"].push_back(row_json(part));
  return row;
}

template <typename Row>
Json rows_json(const std::vector<Row>& rows, size_t top) {
  Json list = Json::array();
  for (const Row& row : std::span(rows).first(std::min(top, rows.size()))) list.push_back(row_json(row));
  return list;
}

Json with_profile(Json row, const ProfileChanges& changes, size_t top) {
  row.update({{"changed_functions", changes.functions.size()},
              {"functions", rows_json(changes.functions, top)},
              {"changed_lines", changes.lines.size()},
              {"lines", rows_json(changes.lines, top)},
              {"self_lines", rows_json(changes.self_lines, top)}});
  return row;
}

Json event_json(const EventDiff& event, size_t top) {
  Json regions = Json::array();
  for (const RegionChange& region : event.regions) {
    const Json row = with_change({{"name", region.name}, {"exceeds_limit", region.exceeds_limit}}, region.change);
    regions.push_back(with_profile(row, region.within, top));
  }
  return with_profile({{"name", event.name},
                       {"old", figure_json(event.before)},
                       {"new", figure_json(event.after)},
                       {"delta", event.total().delta()},
                       {"limit", event.limit ? Json(event.limit->to_string()) : Json()},
                       {"exceeds_limit", event.exceeds_limit},
                       {"regions", std::move(regions)}},
                      event.within, top);
}

}  // namespace

Json to_json(const Diff& diff, size_t top) {
  Json events = Json::array();
  for (const EventDiff& event : diff.events) events.push_back(event_json(event, top));
  return {{"schema", 1},
          {"verdict", to_string(diff.verdict)},
          {"obstacles", diff.obstacles},
          {"notes", diff.notes},
          {"events", std::move(events)}};
}

}  // namespace tally::report::diff
