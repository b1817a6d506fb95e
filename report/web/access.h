// Who may talk to the server. The token keeps out other users of the machine. The Host check keeps out a web page
// whose own name was rebound to our address, and the Origin check keeps out every other page.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace tally::web {

// What a request says of itself. A header that is absent is empty.
struct Credentials {
  std::string host;
  std::string origin;
  std::string token;
};

struct Refusal {
  int status = 0;
  std::string cause;
  std::string remedy;
};

class Access {
 public:
  // Makes a random token. Numeric addresses and "localhost" are always accepted as the host, on any port, since a
  // tunnel may change the port and neither can be rebound.
  explicit Access(std::vector<std::string> host_names);

  const std::string& token() const { return token_; }
  std::optional<Refusal> check(const Credentials& credentials) const;

 private:
  std::vector<std::string> host_names_;
  std::string token_;
};

}  // namespace tally::web
