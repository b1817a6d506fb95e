// What another process's file descriptors refer to.
#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>

#include "core/types.h"

namespace tally::process {

// The descriptor's link under /proc.
std::string descriptor_path(Tid tid, int descriptor);
std::optional<struct stat> descriptor_status(Tid tid, int descriptor);
bool is_open_for_writing(Tid tid, int descriptor);
// Whether any of the thread's descriptors can write to the file with this inode number.
bool can_write_to(Tid tid, uint64_t inode);
// The process or thread whose memory the descriptor gives access to, if it is /proc/PID/mem.
std::optional<Tid> memory_behind(Tid tid, int descriptor);

}  // namespace tally::process
