#pragma once

#include <nlohmann/json_fwd.hpp>

namespace tally {

using Json = nlohmann::ordered_json;

}  // namespace tally
