#pragma once

#include "cli/command.h"

namespace tally::cli {

// --where and --weight.
void declare_value_query(Options& options, std::optional<std::string>& where, std::optional<std::string>& weight);

}  // namespace tally::cli
