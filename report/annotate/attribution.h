#pragma once

#include "report/annotate/trace_costs.h"
#include "report/annotate/traced_functions.h"

namespace tally::annotate {

// Puts a trace's costs on the instructions and source lines of a listing of `function`, and adds its neighbours.
void attribute_costs(Listing& listing, const TracedFunction& function, const TracedFunctions& functions,
                     const TraceCosts& costs, std::vector<std::string>& notes);

}  // namespace tally::annotate
