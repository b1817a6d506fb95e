#pragma once

#include <span>
#include <string>

namespace tally {

// "did you mean 'a' or 'b'?", with up to three candidates that are near `typed`, or `otherwise` if none is.
// Letter case is ignored.
std::string suggest(std::string_view typed, std::span<const std::string> candidates, std::string otherwise = {});

}  // namespace tally
