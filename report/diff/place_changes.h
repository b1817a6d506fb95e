#pragma once

#include "report/diff/diff.h"

namespace tally::report::diff {

// The changes of each list add up to the change of the profile's sum.
//
// The two runs may be of programs with different names, built in different folders. So a function is known by its
// name alone, unless one run has that name in several modules; and a source file by the last part of its path.
ProfileChanges compare_profiles(const Profile& before, const Profile& after);

}  // namespace tally::report::diff
