// This header is slow to compile. Other headers include "core/json_fwd.h" instead.
#pragma once

#include <nlohmann/json.hpp>

#include "core/json_fwd.h"

namespace tally {

inline constexpr int json_depth_limit = 64;

// With `indent` below 0, on one line. Bytes that are not UTF-8 become U+FFFD.
std::string dump_json(const Json& value, int indent = 2);
// Throws an Error that names `subject` if the text is not JSON, or nests deeper than json_depth_limit.
Json parse_json(std::string_view text, std::string_view subject);

}  // namespace tally
