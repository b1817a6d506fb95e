// What the log's writer and reader must agree on, beyond recording.capnp.
#pragma once

#include <sys/stat.h>

#include "core/trace/container.h"

namespace tally::replay::wire {

inline constexpr trace::MessageKind start_kind{256};
inline constexpr trace::MessageKind file_kind{257};
inline constexpr trace::MessageKind chunk_kind{258};
inline constexpr trace::MessageKind events_kind{259};
inline constexpr trace::MessageKind end_kind{260};
inline constexpr trace::MessageKind progress_kind{261};

inline constexpr uint64_t chunk_size = 2 << 20;
inline constexpr uint64_t file_size_limit = INT64_MAX;
// Of the bytes that one call has written to one place.
inline constexpr uint64_t blob_size_limit = uint64_t{4} << 30;

// Any change to a file changes this, except one within the same tick of the kernel's clock.
inline std::string identity_of(const struct stat& file) {
  return fmt::format("{}:{}:{}:{}.{}:{}.{}", file.st_dev, file.st_ino, file.st_size, file.st_mtim.tv_sec,
                     file.st_mtim.tv_nsec, file.st_ctim.tv_sec, file.st_ctim.tv_nsec);
}

}  // namespace tally::replay::wire
