// HTTP requests to the recording routes of a `tally serve`.
#pragma once

#include <functional>

#include "core/json_field.h"

namespace tally::cli::remote {

class Client {
 public:
  // `address` is HOST:PORT, with the token in TALLY_TOKEN, or the whole address that the server printed.
  explicit Client(std::string_view address);

  // HOST:PORT, with no token.
  const std::string& name() const { return name_; }
  const std::string& token() const { return token_; }

  // Each throws the server's own error, if it gives one.
  JsonField get(const std::string& route) const;
  JsonField post(const std::string& route, const std::string& body) const;
  void download(const std::string& route, const std::function<void(std::string_view)>& receive) const;

 private:
  JsonField call(const std::string& method, const std::string& route, const std::string& body) const;
  void exchange(const std::string& method, const std::string& route, const std::string& body,
                const std::function<void(std::string_view)>& receive) const;
  [[noreturn]] void reject(int status, std::string_view body) const;

  std::string name_;
  std::string host_;
  int port_ = 0;
  std::string token_;
};

}  // namespace tally::cli::remote
