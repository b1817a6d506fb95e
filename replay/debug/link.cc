#include "replay/debug/link.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <numeric>

#include "core/clock.h"
#include "core/error.h"
#include "core/files.h"
#include "core/log.h"
#include "core/process/stop_request.h"
#include "core/text.h"
#include "replay/guest/time.h"

namespace tally::replay {
namespace {

uint8_t packet_checksum(std::string_view payload) {
  return static_cast<uint8_t>(std::accumulate(payload.begin(), payload.end(), 0U));
}

// Repeats a call that a signal interrupts, unless the user wants Tally to end.
template <typename Wait>
auto wait_patiently(const Wait& wait) {
  for (;;) {
    if (process::stop_requested()) throw Error("the gdb server was interrupted").with_exit_status(128 + SIGINT);
    if (const auto result = wait(); result >= 0 || errno != EINTR) return result;
  }
}

// As /proc/net/tcp writes it, and as tcp6 ends an IPv4 address that is mapped.
std::string endpoint_text(const sockaddr_in& address) {
  return fmt::format("{:08X}:{:04X}", address.sin_addr.s_addr, ntohs(address.sin_port));
}

// The user whose socket is connected from `client` to `server` on this host. Nothing if it has been closed.
std::optional<uint64_t> user_of_connection(const sockaddr_in& client, const sockaddr_in& server) {
  enum Column : size_t { local = 1, remote, user = 7, inode = 9 };
  for (const auto& [table, prefix] : {std::pair("/proc/net/tcp", ""), {"/proc/net/tcp6", "0000000000000000FFFF0000"}}) {
    const std::string text = try_read_file(table).value_or("");
    for (const std::string_view line : split(text, '\n')) {
      const std::vector<std::string_view> words = split_words(line);
      // A socket that its owner has closed is listed as root's, with no inode.
      if (words.size() > inode && words[local] == prefix + endpoint_text(client) &&
          words[remote] == prefix + endpoint_text(server) && words[inode] != "0") {
        return parse_unsigned(words[user], 10);
      }
    }
  }
  return std::nullopt;
}

// A recording holds its program's secrets, and any user can connect to a port.
Fd accept_owner(const Fd& listener, const sockaddr_in& address) {
  for (;;) {
    sockaddr_in client{};
    socklen_t size = sizeof client;
    Fd connection(wait_patiently(
        [&] { return ::accept4(listener.get(), reinterpret_cast<sockaddr*>(&client), &size, SOCK_CLOEXEC); }));
    if (!connection && errno == ECONNABORTED) continue;
    check_os(connection.get(), "accept gdb's connection");
    if (user_of_connection(client, address) == ::geteuid()) return connection;
    explain("turned away a connection that is not user {}'s", ::geteuid());
  }
}

}  // namespace

GdbLink::GdbLink(uint16_t port, const std::function<void(uint16_t)>& on_listening) {
  constexpr int yes = 1;
  const Fd listener(check_os(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "create a socket"));
  ::setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (::bind(listener.get(), generic, size) != 0 || ::listen(listener.get(), SOMAXCONN) != 0) {
    throw os_error(errno, fmt::format("listen on 127.0.0.1:{}", port), "choose another --port; 0 takes a free one");
  }
  check_os(::getsockname(listener.get(), generic, &size), "find the port");
  on_listening(ntohs(address.sin_port));
  socket_ = accept_owner(listener, address);
  ::setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
}

bool GdbLink::fill() {
  std::array<char, 4096> bytes{};
  const ssize_t size = wait_patiently([&] { return ::read(input(), bytes.data(), bytes.size()); });
  if (size > 0) buffer_.append(bytes.data(), size);
  return size > 0;
}

std::optional<std::string> GdbLink::receive() {
  constexpr size_t checksum_digits = 2;
  for (;;) {
    buffer_.erase(0, buffer_.find('$'));
    const size_t end = buffer_.find('#');
    if (end == std::string::npos || buffer_.size() <= end + checksum_digits) {
      if (buffer_.size() > 2 * packet_limit) throw Error("the client sent a packet that is too long", "connect gdb");
      if (!fill()) return std::nullopt;
      continue;
    }
    std::string payload = buffer_.substr(1, end - 1);
    const bool intact = parse_unsigned(buffer_.substr(end + 1, checksum_digits), 16) == packet_checksum(payload);
    const size_t size = end + 1 + checksum_digits;
    // gdb repeats its greeting if the server is slow to start, and takes only one answer.
    while (payload.starts_with("qSupported") && buffer_.compare(size, size, buffer_, 0, size) == 0)
      buffer_.erase(0, size);
    buffer_.erase(0, size);
    if (acknowledges_) put(intact ? "+" : "-");
    if (intact) return payload;
  }
}

void GdbLink::send(std::string_view payload) const {
  put(fmt::format("${}#{:02x}", payload, packet_checksum(payload)));
}

void GdbLink::show(std::string_view text) const {
  constexpr size_t piece = 4096;
  for (size_t done = 0; done < text.size(); done += piece) send("O" + to_hex_digits(text.substr(done, piece)));
}

// If gdb has gone, the next receive() says so.
void GdbLink::put(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = wait_patiently([&] {
      return socket_ ? ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL)
                     : ::write(STDOUT_FILENO, bytes.data(), bytes.size());
    });
    if (written < 0) return;
    bytes.remove_prefix(written);
  }
}

bool GdbLink::is_interrupted() {
  pollfd ready{input(), POLLIN};
  return (::poll(&ready, 1, 0) > 0 && !fill()) || std::erase(buffer_, '\x03') != 0;
}

std::unique_ptr<pmu::Alarm> keep_gdb_waiting() {
  constexpr uint64_t interval = 100 * one_millisecond;
  return std::make_unique<pmu::Alarm>(monotonic_now(), []() -> std::optional<uint64_t> {
    if (::write(STDOUT_FILENO, "+", 1) != 1) return std::nullopt;
    return monotonic_now() + interval;
  });
}

std::string to_hex_digits(std::string_view bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  for (const char byte : bytes) text += {digits[byte >> 4 & 15], digits[byte & 15]};
  return text;
}

std::string from_hex_digits(std::string_view digits) {
  std::string bytes;
  for (; digits.size() >= 2; digits.remove_prefix(2)) {
    const std::optional<uint64_t> byte = parse_unsigned(digits.substr(0, 2), 16);
    if (!byte) break;
    bytes += static_cast<char>(*byte);
  }
  return bytes;
}

std::vector<uint64_t> hex_numbers(std::string_view list, char separator) {
  std::vector<uint64_t> numbers;
  for (const std::string_view field : split(list, separator)) {
    const std::optional<uint64_t> number = parse_unsigned(field, 16);
    if (!number) break;
    numbers.push_back(*number);
  }
  return numbers;
}

std::string unescape_binary(std::string_view escaped) {
  std::string bytes;
  for (size_t i = 0; i < escaped.size(); ++i)
    bytes += escaped[i] == '}' && i + 1 < escaped.size() ? static_cast<char>(escaped[++i] ^ 0x20) : escaped[i];
  return bytes;
}

std::string escape_binary(std::string_view bytes) {
  std::string escaped;
  for (const char byte : bytes) {
    const bool special = byte == '#' || byte == '$' || byte == '}' || byte == '*';
    if (special) escaped += '}';
    escaped += special ? static_cast<char>(byte ^ 0x20) : byte;
  }
  return escaped;
}

}  // namespace tally::replay
