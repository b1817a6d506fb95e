// The GDB remote protocol. The first byte of an input says what the rest is:
//
//   a  an agent expression
//   l  what a client sends, as it is, for the packet layer alone
//   s  packets, one a line. They get their checksums, and go to a real server that replays a fixture
//
// The answers go to standard output. A client can make the replayed program run any code, but the server lets through
// only those of its system calls that touch nothing outside it.
#include <algorithm>
#include <csignal>
#include <ctime>
#include <numeric>

#include "core/text.h"
#include "replay/debug/agent_expression.h"
#include "replay/debug/link.h"
#include "replay/replaying.h"
#include "tests/fuzz/target.h"

namespace tally::fuzz {
namespace {

// Register N holds N, and the first page holds zeros.
void evaluate(Bytes code) {
  const replay::AgentTarget target{
      [](size_t number) { return number < 24 ? std::optional<uint64_t>(number) : std::nullopt; },
      [](Address address, std::span<uint8_t> bytes) {
        std::ranges::fill(bytes, 0);
        return address.value < 4096;
      }};
  if (const auto value = replay::evaluate_agent_expression(code, target)) explain("the expression gives {}", *value);
}

void put_on_standard_input(std::string_view bytes) {
  check_os(::dup2(MemoryFile(bytes).descriptor(), STDIN_FILENO), "replace standard input");
}

void echo_packets(std::string_view bytes) {
  using namespace replay;
  put_on_standard_input(bytes);
  GdbLink link;
  while (const std::optional<std::string> packet = link.receive()) {
    require(from_hex_digits(to_hex_digits(*packet)) == *packet, "hexadecimal digits keep each byte");
    require(unescape_binary(escape_binary(*packet)) == *packet, "escapes keep each byte");
    link.send(*packet);
  }
}

// A replay takes over SIGALRM and its timer, with which libFuzzer finds hangs. So this has a timer of its own.
class Watchdog {
 public:
  Watchdog() {
    sigevent expiry{.sigev_signo = SIGABRT, .sigev_notify = SIGEV_SIGNAL};
    check_os(::timer_create(CLOCK_MONOTONIC, &expiry, &timer_), "create a timer");
    const itimerspec limit{.it_value = {.tv_sec = 100}};
    check_os(::timer_settime(timer_, 0, &limit, nullptr), "set a timer");
  }
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog() { ::timer_delete(timer_); }

 private:
  timer_t timer_{};
};

void serve(std::string_view lines) {
  std::string bytes;
  for (const std::string_view packet : split(lines, '\n'))
    bytes += fmt::format("${}#{:02x}", packet, std::accumulate(packet.begin(), packet.end(), 0U) & UINT8_MAX);
  put_on_standard_input(bytes);
  replay::serve_gdb(TALLY_TESTS_DIR "/replay/greeter-v1.tally", {}, {});
}

}  // namespace
}  // namespace tally::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tally;
  if (size == 0) return 0;
  const fuzz::Watchdog watchdog;
  const Bytes rest(data + 1, size - 1);
  if (data[0] == 'a') fuzz::evaluate(rest);
  if (data[0] == 'l') fuzz::accepts([&] { fuzz::echo_packets(as_text(rest)); });
  if (data[0] == 's') fuzz::accepts([&] { fuzz::serve(as_text(rest)); });
  return 0;
}
