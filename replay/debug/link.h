// The packet layer of the GDB remote protocol.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/fd.h"
#include "pmu/alarm.h"

namespace tally::replay {

class GdbLink {
 public:
  static constexpr size_t packet_limit = 0x20000;

  // On standard input and output.
  GdbLink() = default;
  // Waits on 127.0.0.1 for one client of this same user, and turns away all others.
  GdbLink(uint16_t port, const std::function<void(uint16_t)>& on_listening);

  // Nothing once gdb has gone. Throws if a packet is longer than the limit.
  std::optional<std::string> receive();
  void send(std::string_view payload) const;
  // Text for the user, while gdb waits for a stop or for the end of a monitor command.
  void show(std::string_view text) const;
  void stop_acknowledging() { acknowledges_ = false; }
  // Whether gdb has sent an interrupt, or gone. It does not wait.
  bool is_interrupted();

 private:
  int input() const { return socket_ ? socket_.get() : STDIN_FILENO; }
  bool fill();
  void put(std::string_view bytes) const;

  Fd socket_;
  std::string buffer_;
  bool acknowledges_ = true;
};

// gdb gives up on a server that is silent for seconds. While this lives, it gets acknowledgements on standard output.
std::unique_ptr<pmu::Alarm> keep_gdb_waiting();

std::string to_hex_digits(std::string_view bytes);
// It ends at the first pair that is not hexadecimal.
std::string from_hex_digits(std::string_view digits);
// The hexadecimal numbers of a list such as "7fff,40". One that is malformed is missing, with all after it.
std::vector<uint64_t> hex_numbers(std::string_view list, char separator = ',');
std::string escape_binary(std::string_view bytes);
std::string unescape_binary(std::string_view escaped);

}  // namespace tally::replay
