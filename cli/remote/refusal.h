#pragma once

#include "core/error.h"

namespace tally::cli::remote {

// An error with an HTTP status of its own. Any other Error is a bad request.
class Refusal : public Error {
 public:
  enum Status { forbidden = 403, not_found = 404, wrong_method = 405, conflict = 409 };

  Refusal(Status status, const std::string& cause, std::string remedy)
      : Error(cause, std::move(remedy)), status_(status) {}

  int status() const { return status_; }

 private:
  Status status_;
};

}  // namespace tally::cli::remote
