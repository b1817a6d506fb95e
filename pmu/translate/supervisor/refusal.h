// What the translate engine cannot run, said by name.
#pragma once

#include "core/error.h"
#include "core/process/task.h"
#include "pmu/translate/architecture.h"

namespace tally::pmu::translate {

// `what` completes "PROGRAM ...", such as "has a far branch".
Error refuse(process::Task& task, std::string_view what);
Error refuse_instruction(process::Task& task, Address address, Op op);

}  // namespace tally::pmu::translate
