// What the standalone programs have in place of libdebuginfod, which they cannot load.
#pragma once

#include <string_view>

namespace tally::cli {

// A function like the library's one of that name, which runs debuginfod-find. Null for those that Tally does not call.
void* debuginfod_function(std::string_view name);

}  // namespace tally::cli
