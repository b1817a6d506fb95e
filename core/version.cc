#include "core/version.h"

namespace tally {

std::string_view version() { return TALLY_VERSION; }

}  // namespace tally
