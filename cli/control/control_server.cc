#include "cli/control/control_server.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>
#include <climits>
#include <csignal>
#include <vector>

#include "api/control_protocol.h"
#include "core/error.h"
#include "core/files.h"
#include "core/scratch.h"
#include "pmu/sampler/recorder.h"

namespace tally::cli {
namespace {

// More clients than this wait in the socket's queue.
constexpr size_t control_client_limit = 128;
constexpr const char* choose_another_socket = "set " TALLY_CONTROL_VARIABLE " to a new path in a folder of your own";

// The default folder may be in /tmp, where someone else could have made it first.
void make_private_folder(const std::string& folder) {
  if (::mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) {
    throw os_error(errno, "create the directory " + folder, choose_another_socket);
  }
  struct stat status{};
  if (::lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != ::geteuid() ||
      (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    throw Error(folder + " is not a private directory of yours", choose_another_socket);
  }
}

bool is_own_user(int client) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return ::getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && (peer.uid == ::geteuid() || peer.uid == 0);
}

}  // namespace

std::string control_socket_path() {
  std::array<char, PATH_MAX> path{};
  if (tally_control_socket_path(path.data(), path.size()) != 0) {
    throw Error("the path of the control socket is too long", choose_another_socket);
  }
  return absolute_path(path.data());
}

ControlSocket::ControlSocket() : path_(control_socket_path()) {
  if (!environment_value(TALLY_CONTROL_VARIABLE)) make_private_folder(path_.substr(0, path_.rfind('/')));
  struct stat status{};
  if (::lstat(path_.c_str(), &status) == 0 && !S_ISSOCK(status.st_mode)) {
    throw Error(path_ + " exists, and is not a socket", choose_another_socket);
  }
  // The lock tells a live socket from one that a killed recorder left. Its file stays, as removing it would race.
  lock_ = open_file(path_ + ".lock", O_RDONLY | O_CREAT | O_NOFOLLOW, 0600);
  if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0) {
    throw Error("another recorder is listening on " + path_, fmt::format("end it, or {}", choose_another_socket));
  }
  ::unlink(path_.c_str());

  sockaddr_un address{};
  int folder = -1;
  check_os(tally_control_socket_address(path_.c_str(), &address, &folder), "listen on {}", path_);
  const Fd folder_owner(folder);
  socket_ = Fd(check_os(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "create a socket"));
  // bind() gives the file the socket's mode.
  check_os(::fchmod(socket_.get(), 0600), "listen on {}", path_);
  check_os(::bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "listen on {}", path_);
  check_os(::listen(socket_.get(), SOMAXCONN), "listen on {}", path_);
  ::setenv(TALLY_CONTROL_VARIABLE, path_.c_str(), 1);
}

ControlSocket::~ControlSocket() { ::unlink(path_.c_str()); }

ControlServer::ControlServer(const ControlSocket& socket, pmu::Recorder& recorder)
    : listener_(socket.descriptor()), recorder_(recorder), thread_([this] { serve(); }) {}

ControlServer::~ControlServer() {
  retry_interrupted([&] { return ::write(ending_.write_end.get(), "!", 1); });
  thread_.join();
  // Later clients are refused, and do not wait for an answer while the trace is being finished.
  ::shutdown(listener_, SHUT_RDWR);
}

// A client may be held up between its connect and its send, by the very recorder that we are part of. So none is
// waited for.
void ControlServer::serve() {
  sigset_t all{};
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
  std::vector<Fd> clients;
  for (;;) {
    std::vector<pollfd> watched = {{ending_.read_end.get(), POLLIN},
                                   {clients.size() < control_client_limit ? listener_ : -1, POLLIN}};
    for (const Fd& client : clients) watched.push_back({client.get(), POLLIN});
    if (retry_interrupted([&] { return ::poll(watched.data(), watched.size(), -1); }) < 0 || watched[0].revents != 0)
      return;
    for (size_t i = 0; i < clients.size(); ++i) {
      if (watched[i + 2].revents == 0) continue;
      answer(clients[i].get());
      clients[i].reset();
    }
    if (watched[1].revents != 0)
      clients.emplace_back(::accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    std::erase_if(clients, [](const Fd& client) { return !client; });
  }
}

void ControlServer::answer(int client) {
  char request = 0;
  if (::recv(client, &request, 1, 0) != 1) return;
  const char reply = is_own_user(client) ? obey(request) : char{tally_reply_unavailable};
  ::send(client, &reply, 1, MSG_NOSIGNAL);
}

char ControlServer::obey(char request) {
  const bool paused = recorder_.paused();
  switch (request) {
    case tally_request_query: break;
    case tally_request_start:
      if (!paused) return tally_reply_busy;
      recorder_.resume();
      break;
    case tally_request_stop: recorder_.pause(); break;
    case tally_request_toggle: paused ? recorder_.resume() : recorder_.pause(); break;
    default: return tally_reply_unavailable;
  }
  return recorder_.paused() ? tally_reply_off : tally_reply_on;
}

}  // namespace tally::cli
