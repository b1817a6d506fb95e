// The boundary between the translator and the instruction set. Only the folder named here knows an opcode or a
// register, and the rest of the translator reaches it only through this header. The build checks both.
#pragma once

#include "pmu/translate/x86_64/branch_templates.h"
#include "pmu/translate/x86_64/counter_templates.h"
#include "pmu/translate/x86_64/event_templates.h"
#include "pmu/translate/x86_64/guard_templates.h"
#include "pmu/translate/x86_64/guest_registers.h"
#include "pmu/translate/x86_64/inline_instruments.h"
#include "pmu/translate/x86_64/memory_access.h"
#include "pmu/translate/x86_64/model_area.h"
#include "pmu/translate/x86_64/rewrites.h"
#include "pmu/translate/x86_64/rollback.h"
#include "pmu/translate/x86_64/stack_switch.h"
#include "pmu/translate/x86_64/syscall_hook.h"
