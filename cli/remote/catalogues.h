// What a client of `tally serve` chooses from: processes, configs and traces. docs/remote.md has the JSON.
#pragma once

#include <string>

#include "core/json_fwd.h"

namespace tally::cli::remote {

Json list_targets();

Json list_configs();
void save_config(std::string_view name, const std::string& text);
void delete_config(std::string_view name);

// Whether `name` is that of a trace in `directory` itself. A link is none, as it could lead anywhere.
bool is_result(const std::string& directory, std::string_view name);
// `unfinished` is left out.
Json list_results(const std::string& directory, std::string_view unfinished);

}  // namespace tally::cli::remote
