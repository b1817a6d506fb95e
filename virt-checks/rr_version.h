#pragma once

#include <optional>
#include <string>

namespace tally::checks {

// "5.9.0" from "5.9.0", "v5.9.0" or "rr version 5.9.0-12-gabc"; "master" from itself. Nothing if there is no version.
std::optional<std::string> parse_rr_version(std::string_view text);
// Compares by major and minor number. "master" stands for every release after 5.9.
bool rr_is_at_least(std::string_view version, std::string_view release);
// Of the rr on PATH; empty if there is none, or it does not answer.
std::string installed_rr_version();

}  // namespace tally::checks
