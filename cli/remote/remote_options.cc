#include "cli/remote/remote_options.h"

#include <utility>

#include "core/error.h"
#include "core/json.h"
#include "core/text.h"

namespace tally::cli::remote {

void RemoteOptions::declare(Options& options) {
  const Options earlier = std::exchange(options, {});
  for (const Option& option : earlier.all()) {
    Option& watched = options.add("", "", "", nullptr) = option;
    watched.set = [this, set = option.set,
                   name = std::string(split(option.names, ',').back())](const std::string& value) {
      uses_.emplace_back(name, value);
      set(value);
    };
  }
  options.add("--remote", "HOST:PORT", "Record through the 'tally serve' there, whose token is in TALLY_TOKEN",
              [this](const std::string& value) { address_ = value; });
}

std::string RemoteOptions::start_request() const {
  Json request = Json::object();
  for (const auto& [name, value] : uses_) {
    if (name == "--event" || name == "COMMAND") {
      request[name == "COMMAND" ? "command" : "events"].push_back(value);
      if (parse_json(dump_json(value), name) != value)
        throw Error(fmt::format("'{}' is not UTF-8, so it cannot be sent", value));
    } else if (name == "--config" || name == "--period" || name == "--duration" || name == "--pid") {
      request[name.substr(2)] = value;
    } else if (name == "--all-cpus") {
      request["system"] = true;
    } else if (name == "--exact") {
      request["exact"] = value.empty() ? "paths" : value;
    } else if (name != "--output") {
      throw Error(name + " cannot be combined with --remote", "leave it out, or run 'tally record' on that machine");
    }
  }
  return dump_json(request);
}

}  // namespace tally::cli::remote
