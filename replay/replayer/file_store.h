#pragma once

#include <map>

#include "core/fd.h"
#include "pmu/file_copies.h"
#include "replay/log/recording.h"

namespace tally::replay {

// Unpacks the files of a recording where a replay can map them, for as long as this object lasts. The originals are
// never used, since they could change while they are mapped, but traces still name them.
class FileStore {
 public:
  explicit FileStore(Recording& recording);
  FileStore(const FileStore&) = delete;
  FileStore& operator=(const FileStore&) = delete;
  ~FileStore();

  const StoredFile& describe(FileId id) const { return recording_.file(id); }
  const std::string& path_of(FileId id);
  void apply(const FileUpdate& update);
  // The file is about to be mapped shared, so it can change with no update.
  void share(FileId id);

  // The contents of the files that can change, which a fork does not preserve.
  using Snapshot = std::map<FileId, std::string>;
  uint64_t shared_bytes() const;
  Snapshot snapshot() const;
  void restore(const Snapshot& snapshot);

 private:
  struct Place {
    std::string path;
    std::unique_ptr<pmu::FileCopyName> name;
    Fd shared;  // set once it can change
  };

  Place& place_of(FileId id);
  void unpack(FileId id, const Fd& copy, const std::string& path);

  Recording& recording_;
  void (*previous_sigpipe_)(int);
  std::string folder_;
  std::map<FileId, Place> places_;
};

}  // namespace tally::replay
