// Downloads from the servers named in DEBUGINFOD_URLS. With none named, nothing is loaded and nothing is sent.
#pragma once

#include <optional>
#include <string>

namespace tally::symbols {

// Each gives the path of a file in the client's cache. They throw if servers are named but libdebuginfod is missing.
std::optional<std::string> download_debug_file(const std::string& build_id);
std::optional<std::string> download_source(const std::string& build_id, const std::string& source_path);

}  // namespace tally::symbols
