// `tally record --remote`.
#pragma once

#include "cli/command.h"

namespace tally::cli::remote {

class RemoteOptions {
 public:
  // Call it last. It notes the uses of the options before it, to pass them on or refuse them.
  void declare(Options& options);

  bool given() const { return address_.has_value(); }
  // Has the server record, and fetches the trace to `path` or, if that is empty, the next numbered name. Returns the
  // exit status of the recorder. It is part of tally-http: see cli/http/handover.cc.
  int record(const std::string& path) const;

 private:
  std::string start_request() const;

  std::optional<std::string> address_;
  std::vector<std::pair<std::string, std::string>> uses_;  // the long name of an option, and its value
};

}  // namespace tally::cli::remote
