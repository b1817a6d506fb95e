// The parts of server.h that need no HTTP library.

#include "core/error.h"
#include "core/escape.h"
#include "core/json.h"
#include "report/web/server.h"

namespace tally::web {

const std::string& Request::parameter(const std::string& name) const {
  const auto found = query.find(name);
  if (found == query.end()) throw Error(fmt::format("the request has no parameter \"{}\"", name));
  return found->second;
}

std::optional<std::string> Request::find(const std::string& name) const {
  const auto found = query.find(name);
  return found == query.end() ? std::nullopt : std::optional(found->second);
}

Response json_response(const Json& value, int status) { return {status, "application/json", dump_json(value, -1)}; }

Response error_response(int status, std::string_view cause, std::string_view remedy) {
  return json_response({{"error", printable(cause)}, {"remedy", printable(remedy)}}, status);
}

}  // namespace tally::web
