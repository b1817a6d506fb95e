#include "cli/http/client.h"

#include <httplib.h>

#include "cli/remote/recording_service.h"
#include "core/error.h"
#include "core/files.h"
#include "core/text.h"

namespace tally::cli::remote {
namespace {

constexpr size_t reply_size_limit = size_t{16} << 20;
constexpr time_t connect_seconds = 10;
constexpr time_t reply_seconds = 60;
constexpr const char* check_the_server = "check that 'tally serve' runs there, and that any tunnel is up";

}  // namespace

Client::Client(std::string_view address) {
  address = trim(address);
  if (address.starts_with("http://")) address.remove_prefix(std::string_view("http://").size());
  name_ = address.substr(0, address.find_first_of("/?#"));
  const size_t colon = name_.rfind(':');
  const uint64_t port = colon == std::string::npos ? 0 : parse_unsigned(name_.substr(colon + 1), 10).value_or(0);
  if (colon == 0 || port == 0 || port > UINT16_MAX) {
    throw Error(fmt::format("--remote cannot be '{}'", name_),
                "give HOST:PORT, or the http:// address that 'tally serve' printed");
  }
  port_ = static_cast<int>(port);
  host_ = name_.starts_with('[') ? name_.substr(1, colon - 2) : name_.substr(0, colon);

  constexpr std::string_view key = "token=";
  if (const size_t start = address.find(key); start != std::string_view::npos) {
    address.remove_prefix(start + key.size());
    token_ = address.substr(0, address.find_first_of("&#"));
  } else {
    token_ = trim(environment_value("TALLY_TOKEN").value_or(""));
  }
  if (token_.empty())
    throw Error("there is no token for " + name_, "set TALLY_TOKEN to the one that 'tally serve' printed");
}

JsonField Client::get(const std::string& route) const { return call("GET", route, ""); }
JsonField Client::post(const std::string& route, const std::string& body) const { return call("POST", route, body); }

void Client::download(const std::string& route, const std::function<void(std::string_view)>& receive) const {
  exchange("GET", route, "", receive);
}

JsonField Client::call(const std::string& method, const std::string& route, const std::string& body) const {
  std::string text;
  exchange(method, route, body, [&](std::string_view part) {
    if (text.append(part).size() > reply_size_limit)
      throw Error("the reply of " + name_ + " is too large", check_the_server);
  });
  JsonField reply = JsonField::parse(text, "the reply of " + name_, check_the_server);
  reply.check_schema(1);
  return reply;
}

void Client::exchange(const std::string& method, const std::string& route, const std::string& body,
                      const std::function<void(std::string_view)>& receive) const {
  httplib::Client client(host_, port_);
  client.set_connection_timeout(connect_seconds);
  client.set_read_timeout(reply_seconds);
  client.set_bearer_token_auth(token_);

  int status = 0;
  std::string complaint;
  std::exception_ptr failure;  // kept, and not thrown through the library
  httplib::Request request;
  request.method = method;
  request.path = std::string(route_prefix) + route;
  request.body = body;
  if (!body.empty()) request.set_header("Content-Type", "application/json");
  request.response_handler = [&](const httplib::Response& response) {
    status = response.status;
    return true;
  };
  request.content_receiver = [&](const char* data, size_t size, uint64_t /*offset*/, uint64_t /*total*/) {
    if (status != 200) return complaint.append(data, size).size() <= reply_size_limit;
    try {
      receive({data, size});
    } catch (const Error&) {
      failure = std::current_exception();
    }
    return !failure;
  };
  const httplib::Result result = client.send(request);
  if (failure) std::rethrow_exception(failure);
  if (status != 0 && status != 200) reject(status, complaint);
  if (result) return;
  const bool was_reached = result.error() == httplib::Error::Read || result.error() == httplib::Error::Write;
  throw Error((was_reached ? "lost the connection to " : "cannot connect to ") + name_, check_the_server);
}

void Client::reject(int status, std::string_view body) const {
  if (status == 401)
    throw Error(name_ + " refused the token", "use the one that 'tally serve' printed when it last started");
  std::string cause = fmt::format("HTTP status {}", status);
  std::string remedy;
  try {
    const JsonField reply = JsonField::parse(body, name_);
    remedy = reply["remedy"] ? reply["remedy"].text() : "";
    cause = reply["error"].text();
  } catch (const Error&) {
    remedy = check_the_server;
  }
  throw Error(fmt::format("{}: {}", name_, cause), remedy);
}

}  // namespace tally::cli::remote
