// What the program's file descriptors refer to.
#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>

#include "core/types.h"

namespace tally::replay {

// The descriptor's link under /proc.
std::string descriptor_path(Tid tid, int descriptor);
std::optional<struct stat> descriptor_status(Tid tid, int descriptor);
// Where a symbolic link points; empty if it cannot be read.
std::string link_target(const std::string& path);

// Whether a file is the one behind a descriptor of our own, which the program inherited.
bool is_our_stream(const struct stat& file, int our_descriptor);
// 1 or 2 if writing to the descriptor is writing to our standard output or error, and otherwise 0.
int output_stream(Tid tid, int descriptor, const struct stat& file);

// /dev/null, /dev/zero, /dev/urandom and their kin.
bool is_memory_device(const struct stat& file);
bool is_random_device(const struct stat& file);

}  // namespace tally::replay
