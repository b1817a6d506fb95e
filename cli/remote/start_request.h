#pragma once

#include <string>
#include <vector>

namespace tally::cli::remote {

struct StartRequest {
  std::string target;                  // a label
  std::vector<std::string> arguments;  // for `tally record`, after its -o
};

// Reads the body of `POST start`. No value in it can become an option of its own choosing, or name a file to write.
StartRequest parse_start_request(std::string_view body, bool allow_exec);

}  // namespace tally::cli::remote
