#include "report/web/access.h"

#include <arpa/inet.h>
#include <sys/random.h>

#include <algorithm>
#include <array>

#include "core/error.h"
#include "core/text.h"

namespace tally::web {
namespace {

std::string random_token() {
  std::array<uint8_t, 16> bytes{};
  check_os(retry_interrupted([&] { return getrandom(bytes.data(), bytes.size(), 0); }), "make a token");
  std::string token;
  for (const uint8_t byte : bytes) token += fmt::format("{:02x}", byte);
  return token;
}

// Takes the same time wherever the two differ.
bool same_secret(std::string_view given, std::string_view secret) {
  if (given.size() != secret.size()) return false;
  unsigned difference = 0;
  for (size_t i = 0; i < secret.size(); ++i) difference |= static_cast<uint8_t>(given[i] ^ secret[i]);
  return difference == 0;
}

bool is_numeric_host(const std::string& host) {
  in6_addr unused{};
  return inet_pton(AF_INET, host.c_str(), &unused) == 1 || inet_pton(AF_INET6, host.c_str(), &unused) == 1;
}

// "name:80" and "[::1]:80" lose their port, and the brackets.
std::string_view without_port(std::string_view authority) {
  if (authority.starts_with('[')) return authority.substr(1, authority.find(']') - 1);
  return authority.substr(0, authority.find(':'));
}

}  // namespace

Access::Access(std::vector<std::string> host_names) : host_names_(std::move(host_names)), token_(random_token()) {
  host_names_.emplace_back("localhost");
  for (std::string& name : host_names_) name = to_lower(name);
}

std::optional<Refusal> Access::check(const Credentials& credentials) const {
  const std::string authority = to_lower(credentials.host);
  const std::string host(without_port(authority));
  if (!is_numeric_host(host) && std::ranges::find(host_names_, host) == host_names_.end()) {
    return Refusal{403, "the request names a host that this server does not know as its own",
                   "use the address that Tally printed, or start it with --allow-host NAME"};
  }
  if (!credentials.origin.empty() && to_lower(credentials.origin) != "http://" + authority) {
    return Refusal{403, "the request comes from a page of another origin", "open the address that Tally printed"};
  }
  if (!same_secret(credentials.token, token_)) {
    return Refusal{401, credentials.token.empty() ? "the request has no token" : "the token is wrong",
                   "use the whole address that Tally printed; the token changes each time that it starts"};
  }
  return std::nullopt;
}

}  // namespace tally::web
