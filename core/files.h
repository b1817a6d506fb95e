// Whole-file input and output, and the places where Tally keeps its files.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/fd.h"

namespace tally {

// open(2) with O_CLOEXEC, throwing on failure.
Fd open_file(const std::string& path, int flags, unsigned mode = 0666);

inline constexpr size_t default_read_limit = size_t{256} << 20;

// Throws if the file cannot be read or holds more than `limit` bytes.
std::string read_file(const std::string& path, size_t limit = default_read_limit);
// For files that may well be absent or forbidden, such as those of /proc and /sys.
std::optional<std::string> try_read_file(const std::string& path);

// `subject` names the destination in an error.
void write_all(int fd, std::string_view data, std::string_view subject);
// Leaves either the old contents or all of the new. Devices, pipes and links are written through instead.
void write_file(const std::string& path, std::string_view data, unsigned mode = 0666);
void write_file(const std::string& path, std::span<const std::string_view> pieces, unsigned mode = 0666);

bool path_exists(const std::string& path);
// The sorted names in a directory; none if it cannot be read.
std::vector<std::string> list_directory(const std::string& path);
// Like mkdir -p. New directories are private to the user.
void make_directories(const std::string& path);
// Where a symbolic link points; empty if it cannot be read.
std::string link_target(const std::string& path);
std::string_view base_name(std::string_view path);

// The value of an environment variable, unless it is unset or empty.
std::optional<std::string> environment_value(const char* name);

// Tally's folders under XDG_CACHE_HOME, XDG_CONFIG_HOME and XDG_STATE_HOME. They may not exist yet, and a user
// with no home has none.
std::optional<std::string> cache_directory();
std::optional<std::string> config_directory();
std::optional<std::string> state_directory();
// TMPDIR, or /tmp.
std::string temporary_directory();

}  // namespace tally
