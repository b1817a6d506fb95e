#include "report/web/server.h"

#include <httplib.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <csignal>
#include <future>
#include <list>

#include "core/clock.h"
#include "core/error.h"
#include "core/log.h"
#include "core/text.h"
#include "report/web/access.h"

namespace tally::web {
namespace {

constexpr int poll_milliseconds = 100;
constexpr uint64_t patience = 20'000'000'000;  // nanoseconds, for a whole request and for each write
constexpr uint64_t drain_time = 1'000'000'000;

// One request and its response. The library sets no limit on the size of a request's head, nor on the time that the
// whole may take, so this stream does.
class Connection : public httplib::Stream {
 public:
  Connection(Fd socket, const std::atomic<bool>& stopping) : socket_(std::move(socket)), stopping_(stopping) {}

  // Called once the head has been read.
  void allow_body() { budget_ = request_body_limit; }

  // Closing with input unread would reset the connection, and the client might never see why it was refused.
  void finish() {
    shutdown(socket(), SHUT_WR);
    deadline_ = monotonic_now() + drain_time;
    while (fill() > 0) {
    }
  }

  bool is_readable() const override { return !unread_.empty() || wait_for(POLLIN, deadline_); }
  bool is_writable() const override { return wait_for(POLLOUT, monotonic_now() + patience); }

  ssize_t read(char* destination, size_t size) override {
    if (budget_ == 0) return -1;
    if (unread_.empty()) {
      if (const ssize_t result = fill(); result <= 0) return result;
    }
    const size_t count = unread_.copy(destination, std::min(size, budget_));
    unread_.remove_prefix(count);
    budget_ -= count;
    return static_cast<ssize_t>(count);
  }

  ssize_t write(const char* source, size_t size) override {
    for (std::string_view rest(source, size); !rest.empty();) {
      if (!is_writable()) return -1;
      const ssize_t sent = send(socket(), rest.data(), rest.size(), MSG_NOSIGNAL);
      if (sent < 0 && errno != EAGAIN && errno != EINTR) return -1;
      if (sent > 0) rest.remove_prefix(sent);
    }
    return static_cast<ssize_t>(size);
  }

  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  socket_t socket() const override { return socket_.get(); }

 private:
  bool wait_for(short events, uint64_t deadline) const {
    while (monotonic_now() < deadline) {
      pollfd wanted{socket(), events, 0};
      if (poll(&wanted, 1, poll_milliseconds) > 0) return true;
      if (stopping_) break;
    }
    return false;
  }

  ssize_t fill() {
    if (!wait_for(POLLIN, deadline_)) return -1;
    const ssize_t count = recv(socket(), buffer_.data(), buffer_.size(), 0);
    if (count > 0) unread_ = {buffer_.data(), static_cast<size_t>(count)};
    return count;
  }

  Fd socket_;
  const std::atomic<bool>& stopping_;
  uint64_t deadline_ = monotonic_now() + patience;
  size_t budget_ = request_head_limit;
  std::array<char, 16384> buffer_{};
  std::string_view unread_;
};

int status_for(const Error& error) {
  switch (error.error_number()) {
    case ENOENT: return 404;
    case EPERM: return 403;
    case EBUSY: return 409;
    default: return 400;
  }
}

void send_response(Response response, httplib::Response& out) {
  out.status = response.status;
  if (!response.version.empty()) out.set_header("ETag", fmt::format("\"{}\"", response.version));
  if (!response.download_name.empty()) {
    std::string encoded;
    for (const char c : response.download_name) {
      const bool plain = std::isalnum(static_cast<uint8_t>(c)) != 0 || c == '.' || c == '_' || c == '-';
      encoded += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<uint8_t>(c));
    }
    out.set_header("Content-Disposition", "attachment; filename*=UTF-8''" + encoded);
  }
  struct stat status{};
  if (!response.file || fstat(response.file.get(), &status) != 0 || status.st_size == 0) {
    out.set_header("Content-Type", response.type);
    out.body = std::move(response.body);
    return;
  }
  const auto file = std::make_shared<Fd>(std::move(response.file));
  out.set_content_provider(status.st_size, response.type, [file](size_t offset, size_t left, httplib::DataSink& sink) {
    std::string block(std::min<size_t>(left, size_t{1} << 20), '\0');
    const ssize_t count = pread(file->get(), block.data(), block.size(), static_cast<off_t>(offset));
    return count > 0 && sink.write(block.data(), count);
  });
}

Credentials credentials_of(const httplib::Request& request) {
  const std::string authorization = request.get_header_value("Authorization");
  const std::string_view scheme = "bearer ";
  return {request.get_header_value("Host"), request.get_header_value("Origin"),
          to_lower(authorization).starts_with(scheme) ? std::string(trim(authorization.substr(scheme.size())))
                                                      : request.get_param_value("token")};
}

// A chunked or compressed body could grow past the limit that its length keeps to.
std::optional<Refusal> check_body(const httplib::Request& request) {
  if (request.has_header("Transfer-Encoding") || request.has_header("Content-Encoding")) {
    return Refusal{400, "the request's body is chunked or compressed", "send it plain, with a Content-Length"};
  }
  const std::optional<uint64_t> length = parse_unsigned(request.get_header_value("Content-Length"), 10);
  if (!length || *length > request_body_limit) {
    return Refusal{413, "the request's body is too long", fmt::format("send at most {} bytes", request_body_limit)};
  }
  return std::nullopt;
}

// For an address that was opened in a browser. A refusal's words are our own, so they need no escaping.
Response refusal_page(const Refusal& refusal) {
  return {refusal.status, "text/html; charset=utf-8",
          fmt::format(R"(<!DOCTYPE html>
<html lang="en"><meta name="color-scheme" content="light dark"><link rel="icon" href="data:,"><title>Tally</title>
<body style="max-width: 40em; margin: 4em auto; padding: 0 1em; font: 15px/1.5 system-ui, sans-serif">
<h1>This address does not open Tally</h1><p><b>Error:</b> {}</p><p><b>Remedy:</b> {}</p></body></html>
)",
                      refusal.cause, refusal.remedy)};
}

// The library's constructor ignores SIGPIPE, which every program that we launch would inherit.
struct SavedPipeSignal {
  SavedPipeSignal() { sigaction(SIGPIPE, nullptr, &action); }
  void restore() const { sigaction(SIGPIPE, &action, nullptr); }

  struct sigaction action{};
};

}  // namespace

// The library's own loop is not used: its sockets would be inherited by launched programs, and a few idle
// connections would occupy all of its threads.
class Server::State : SavedPipeSignal, httplib::Server {
 public:
  State(const ListenAddress& address, std::vector<std::string> host_names) : access(std::move(host_names)) {
    restore();
    listen_on(address);
    set_default_headers({{"Cache-Control", "no-store"},
                         {"Content-Security-Policy", "frame-ancestors 'none'"},
                         {"Cross-Origin-Resource-Policy", "same-origin"},
                         {"Referrer-Policy", "same-origin"},
                         {"X-Content-Type-Options", "nosniff"}});
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      std::optional<Refusal> refusal = access.check(credentials_of(request));
      if (!refusal) refusal = check_body(request);
      if (!refusal) return HandlerResponse::Unhandled;
      explain("refused {} {}: {}", request.method, request.path, refusal->cause);
      const bool wants_page = request.get_header_value("Accept").starts_with("text/html");
      send_response(
          wants_page ? refusal_page(*refusal) : error_response(refusal->status, refusal->cause, refusal->remedy),
          response);
      return HandlerResponse::Handled;
    });
    const Handler dispatch = [this](const httplib::Request& request, httplib::Response& response) {
      send_response(answer(request), response);
    };
    Get(".*", dispatch).Post(".*", dispatch).Put(".*", dispatch).Delete(".*", dispatch);
  }

  void accept_until(const std::function<bool()>& should_stop) {
    std::list<std::future<void>> running;
    while (!should_stop()) {
      running.remove_if(
          [](const auto& task) { return task.wait_for(std::chrono::seconds(0)) == std::future_status::ready; });
      pollfd wanted{listener_.get(), POLLIN, 0};
      if (poll(&wanted, running.size() < connection_limit ? 1 : 0, poll_milliseconds) <= 0) continue;
      Fd client(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
      if (client) running.push_back(std::async(std::launch::async, &State::converse, this, std::move(client)));
    }
    stopping_ = true;
  }

  Access access;
  std::map<std::string, web::Handler> getters;    // by path
  std::map<std::string, web::Handler> delegates;  // by prefix
  std::string host;                               // numeric
  int port = 0;

 private:
  void listen_on(const ListenAddress& address) {
    // The default, SO_REUSEPORT, would let two servers share a port and take each other's requests.
    set_socket_options([](socket_t socket) {
      const int yes = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    });
    set_tcp_nodelay(true);
    errno = 0;
    if (!bind_to_port(address.host, address.port)) {
      const int number = errno;
      const std::string operation = fmt::format("listen on {} port {}", address.host, address.port);
      if (number == EADDRINUSE || number == EACCES) {
        throw os_error(number, operation, "choose another port, or leave it out to get a free one");
      }
      throw Error("cannot " + operation, "give --listen an address of this machine, such as 127.0.0.1");
    }
    listener_.reset(svr_sock_);
    check_os(fcntl(listener_.get(), F_SETFD, FD_CLOEXEC), "set up the server's socket");
    check_os(fcntl(listener_.get(), F_SETFL, O_NONBLOCK), "set up the server's socket");
    check_os(::listen(listener_.get(), SOMAXCONN), "set up the server's socket");

    sockaddr_storage bound{};
    socklen_t size = sizeof bound;
    check_os(getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&bound), &size), "find the server's port");
    std::array<char, NI_MAXHOST> name{};
    std::array<char, NI_MAXSERV> service{};
    getnameinfo(reinterpret_cast<sockaddr*>(&bound), size, name.data(), name.size(), service.data(), service.size(),
                NI_NUMERICHOST | NI_NUMERICSERV);
    host = name.data();
    port = static_cast<int>(parse_unsigned(service.data(), 10).value_or(0));
  }

  void converse(Fd client) {
    Connection connection(std::move(client), stopping_);
    bool closed = false;
    process_request(connection, true, closed, [&](httplib::Request& request) {
      connection.allow_body();
      // The library compresses with Brotli at its slowest setting, which takes minutes for a large profile.
      request.headers.erase("Accept-Encoding");
      request.ranges.clear();
      if (!request.has_header("Content-Length")) request.set_header("Content-Length", "0");
    });
    connection.finish();
  }

  web::Response answer(const httplib::Request& message) const {
    const web::Request request{message.method == "HEAD" ? "GET" : message.method,
                               message.path,
                               {message.params.begin(), message.params.end()},
                               message.body};
    try {
      for (const auto& [prefix, handler] : delegates) {
        if (request.path.starts_with(prefix)) return handler(request);
      }
      const auto getter = getters.find(request.path);
      if (getter == getters.end()) return error_response(404, "there is no such route", "docs/viewer.md lists them");
      if (request.method != "GET") return error_response(405, "this route takes only GET");
      return getter->second(request);
    } catch (const Error& error) {
      return error_response(status_for(error), error.what(), error.remedy());
    } catch (const std::exception& error) {
      return error_response(500, error.what(), "this is a fault of Tally's: `tally bug-report` gathers the details");
    }
  }

  Fd listener_;
  std::atomic<bool> stopping_ = false;
};

Server::Server(const ListenAddress& address, std::vector<std::string> host_names) {
  host_names.push_back(address.host);
  state_ = std::make_unique<State>(address, std::move(host_names));
}

Server::~Server() = default;

void Server::get(const std::string& path, Handler handler) { state_->getters[path] = std::move(handler); }

void Server::delegate(std::string_view prefix, Handler handler) {
  state_->delegates[std::string(prefix)] = std::move(handler);
}

std::string Server::url() const {
  std::string host = state_->host;
  if (host == "0.0.0.0" || host == "::") host = "localhost";
  if (host.find(':') != std::string::npos) host = "[" + host + "]";
  return fmt::format("http://{}:{}/?token={}", host, port(), state_->access.token());
}

int Server::port() const { return state_->port; }

bool Server::is_loopback() const { return state_->host.starts_with("127.") || state_->host == "::1"; }

void Server::run(const std::function<bool()>& should_stop) { state_->accept_until(should_stop); }

}  // namespace tally::web
