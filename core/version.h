#pragma once

#include <string_view>

namespace tally {

std::string_view version();

}  // namespace tally
