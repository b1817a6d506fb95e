// The recording routes of `tally serve`, apart from HTTP itself: the server checks the token, Host, Origin and size
// of each request before it gets here. docs/remote.md describes the routes.
#pragma once

#include <memory>
#include <optional>
#include <string>

namespace tally::cli::remote {

inline constexpr std::string_view route_prefix = "/api/record/";

struct ServiceOptions {
  std::string directory = ".";  // where traces are written, and commands run
  bool allow_exec = false;
};

struct Reply {
  int status = 200;
  std::string json;  // {"error": CAUSE, "remedy": REMEDY} if the status is 400 or more
  std::string file;  // if set, the reply is this file instead, as application/octet-stream
};

// Runs one recording at a time, as a `tally record` process. Any thread may make any call.
class RecordingService {
 public:
  // Throws if the directory cannot be written.
  explicit RecordingService(const ServiceOptions& options);
  // Stops a recording that is under way, and waits for its trace.
  ~RecordingService();

  // `path` starts with route_prefix, is decoded, and has no query. Errors are replies, and are never thrown.
  Reply handle(std::string_view method, std::string_view path, std::string_view body);
  // The path of one of the traces that the `results` route lists. There is none for any other name.
  std::optional<std::string> result_path(std::string_view name) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tally::cli::remote
