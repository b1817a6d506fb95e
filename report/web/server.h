// The HTTP server of `tally view` and `tally serve`. cpp-httplib parses and writes the messages, and only server.cc
// includes it. No handler sees a request before access.h has admitted it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/fd.h"
#include "core/json_fwd.h"

namespace tally::web {

inline constexpr size_t request_head_limit = size_t{32} << 10;
inline constexpr size_t request_body_limit = size_t{256} << 10;
inline constexpr size_t connection_limit = 64;

struct Request {
  std::string method;
  std::string path;  // decoded, and without the query
  std::map<std::string, std::string> query;
  std::string body;

  // A value of the query. Throws if it is absent.
  const std::string& parameter(const std::string& name) const;
  std::optional<std::string> find(const std::string& name) const;
};

struct Response {
  int status = 200;
  std::string type;
  std::string body;
  Fd file;                    // if open, it is sent in place of the body
  std::string download_name;  // if set, a browser saves the response under this name
  std::string version;        // of the file that it is made from; it is sent as the ETag
};

Response json_response(const Json& value, int status = 200);
// {"error": CAUSE, "remedy": REMEDY}
Response error_response(int status, std::string_view cause, std::string_view remedy = {});

// Handlers run on several threads at once. An Error that one throws is sent as an error_response(). Its status is 404
// if its error_number() is ENOENT, 403 for EPERM, 409 for EBUSY, and otherwise 400.
using Handler = std::function<Response(const Request&)>;

struct ListenAddress {
  std::string host = "127.0.0.1";
  int port = 0;  // 0 takes any free one
};

class Server {
 public:
  // Listens at once, with a new token. `host_names` are further names by which clients may reach this host.
  Server(const ListenAddress& address, std::vector<std::string> host_names);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  void get(const std::string& path, Handler handler);
  // For each GET, POST, PUT and DELETE whose path starts with `prefix`.
  void delegate(std::string_view prefix, Handler handler);

  // "http://127.0.0.1:PORT/?token=TOKEN"
  std::string url() const;
  int port() const;
  bool is_loopback() const;

  // Serves until `should_stop`, which is asked several times a second, and then waits for the running handlers.
  void run(const std::function<bool()>& should_stop);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace tally::web
