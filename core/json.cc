#include "core/json.h"

#include "core/error.h"

namespace tally {

std::string dump_json(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json parse_json(std::string_view text, std::string_view subject) {
  const auto limit_depth = [&](int depth, Json::parse_event_t, Json&) {
    if (depth <= json_depth_limit) return true;
    throw Error(fmt::format("{} nests deeper than {} levels", subject, json_depth_limit),
                "check that it is the right file");
  };
  try {
    return Json::parse(text, limit_depth);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    throw Error(fmt::format("{} is not valid JSON: {}", subject, what.substr(what.find("] ") + 2)),
                "check that it is the right file, and complete");
  }
}

}  // namespace tally
