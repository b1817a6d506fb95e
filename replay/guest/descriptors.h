// The files behind the program's descriptors that need special care.
#pragma once

#include "core/process/descriptors.h"

namespace tally::replay {

// Whether a file is the one behind a descriptor of our own, which the program inherited.
bool is_our_stream(const struct stat& file, int our_descriptor);
// 1 or 2 if writing to the descriptor is writing to our standard output or error, and otherwise 0.
int output_stream(Tid tid, int descriptor, const struct stat& file);

// /dev/null, /dev/zero, /dev/urandom and their kin.
bool is_memory_device(const struct stat& file);
bool is_random_device(const struct stat& file);

// The file system that is mounted on /proc.
dev_t proc_device();
inline bool is_in_proc(dev_t device) { return device == proc_device(); }

}  // namespace tally::replay
