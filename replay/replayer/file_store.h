#pragma once

#include <map>

#include "core/fd.h"
#include "core/scratch.h"
#include "replay/log/recording.h"

namespace tally::replay {

// Puts the files of a recording where a replay can map them. An original is used if it has not changed, so that traces
// name it and its debug files are found. Otherwise a copy with the same base name lasts as long as this object.
class FileStore {
 public:
  explicit FileStore(Recording& recording) : recording_(recording) {}

  const StoredFile& describe(FileId id) const { return recording_.file(id); }
  const std::string& path_of(FileId id);
  void apply(const FileUpdate& update);

  // The contents of the files that are mapped shared, which a fork does not preserve.
  using Snapshot = std::map<FileId, std::string>;
  uint64_t shared_bytes() const;
  Snapshot snapshot() const;
  void restore(const Snapshot& snapshot);

 private:
  struct Place {
    std::string path;
    std::unique_ptr<ScratchDirectory> folder;
    Fd shared;
  };

  Place& place_of(FileId id);
  bool is_unchanged(FileId id);

  Recording& recording_;
  std::map<FileId, Place> places_;
};

}  // namespace tally::replay
