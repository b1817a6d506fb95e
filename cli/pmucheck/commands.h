// The two commands of the pmucheck program.
#pragma once

#include "cli/command.h"

namespace tally::cli {

std::unique_ptr<Command> pmucheck_command();
std::unique_ptr<Command> pmucheck_compare_command();

}  // namespace tally::cli
