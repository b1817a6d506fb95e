#pragma once

#include "cli/command.h"
#include "report/web/routes.h"

namespace tally::cli {

// The options that `tally view` and `tally serve` share, and the running of their server.
class ServerOptions {
 public:
  void declare(Options& options);

  // Prints the address on standard output, and serves what `fill` adds until a signal asks us to stop. `recording`, if
  // it is set, answers the recording routes. It is part of tally-http: see cli/http/handover.cc.
  void serve(const std::function<void(web::Library&)>& fill, const web::Handler& recording = {}) const;

 private:
  web::ListenAddress address_;
  std::vector<std::string> host_names_;
  web::ViewerOptions viewer_;
};

}  // namespace tally::cli
