// An event's values, as people read them.
#pragma once

#include "core/trace/catalog.h"

namespace tally::report {

// The name of its parameter, or else of its slot.
std::string_view name_of(const trace::Field& field);
// Such as 7, "/etc/passwd" or -2 (ENOENT). It is "?" if the value was not kept, and empty if there is none.
std::string describe_value(const trace::Catalog& catalog, const trace::Values& values, const trace::Field& field);
// "key=7 value=21 ret=28". Where the parameters are known, the other slots are left out.
std::string describe_values(const trace::Catalog& catalog, const trace::Values& values);
// "long key, long value, long ret"; empty if no type is known.
std::string describe_types(const trace::Signature& signature);
// "ENOENT" for a system call that failed so; otherwise empty.
std::string_view failure_of(const trace::Catalog& catalog, const trace::Values& values);

}  // namespace tally::report
