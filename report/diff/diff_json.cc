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

Json row_json(const RegionChange& region) {
  return with_change({{"name", region.name}, {"exceeds_limit", region.exceeds_limit}}, region.change);
}

Json row_json(const FunctionChange& function) {
  return with_change({{"function", function.function}, {"module", function.module}}, function.change);
}

Json row_json(const LineChange& line) {
  return with_change({{"function", line.place.function},
                      {"module", line.place.module},
                      {"file", line.place.file},
                      {"line", line.place.line},
                      {"moved_from", line.moved_from ? Json(*line.moved_from) : Json()}},
                     line.change);
}

template <typename Row>
Json rows_json(const std::vector<Row>& rows, size_t top) {
  Json list = Json::array();
  for (const Row& row : std::span(rows).first(std::min(top, rows.size()))) list.push_back(row_json(row));
  return list;
}

Json event_json(const EventDiff& event, size_t top) {
  return {{"name", event.name},
          {"old", figure_json(event.before)},
          {"new", figure_json(event.after)},
          {"delta", event.total().delta()},
          {"limit", event.limit ? Json(event.limit->to_string()) : Json()},
          {"exceeds_limit", event.exceeds_limit},
          {"regions", rows_json(event.regions, SIZE_MAX)},
          {"changed_functions", event.functions.size()},
          {"functions", rows_json(event.functions, top)},
          {"changed_lines", event.lines.size()},
          {"lines", rows_json(event.lines, top)}};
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
