// The recorder's end of the control API: see api/control_protocol.h.
#pragma once

#include <string>
#include <thread>

#include "core/fd.h"

namespace tally::pmu {
class Recorder;
}

namespace tally::cli {

// The path of this user's control socket, as the library finds it.
std::string control_socket_path();

// Holds the socket. Take it before any file is written, since another recorder may have it.
// Programs that are launched from here on find it in their environment.
class ControlSocket {
 public:
  ControlSocket();
  ControlSocket(const ControlSocket&) = delete;
  ControlSocket& operator=(const ControlSocket&) = delete;
  ~ControlSocket();

  const std::string& path() const { return path_; }
  int descriptor() const { return socket_.get(); }

 private:
  std::string path_;
  Fd lock_;
  Fd socket_;
};

// Answers on the socket, from a thread of its own, for as long as it exists.
class ControlServer {
 public:
  ControlServer(const ControlSocket& socket, pmu::Recorder& recorder);
  ControlServer(const ControlServer&) = delete;
  ControlServer& operator=(const ControlServer&) = delete;
  ~ControlServer();

 private:
  void serve();
  void answer(int client);
  char obey(char request);

  int listener_;
  pmu::Recorder& recorder_;
  Pipe ending_ = make_pipe();
  std::thread thread_;
};

}  // namespace tally::cli
