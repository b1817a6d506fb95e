#include "replay/pin/file_statuses.h"

#include <sys/sysmacros.h>

#include "replay/guest/descriptors.h"

namespace tally::replay {

void FileStatuses::pin(struct stat& status) {
  const auto inode = pinned_inode(status.st_mode, status.st_dev, status.st_ino, status.st_ctim);
  if (!inode) return;
  status.st_ino = *inode;
  status.st_atim = status.st_ctim = status.st_mtim = {};
}

void FileStatuses::pin(struct statx& status) {
  const auto inode = pinned_inode(status.stx_mode, makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino,
                                  {status.stx_ctime.tv_sec, status.stx_ctime.tv_nsec});
  if (!inode) return;
  status.stx_ino = *inode;
  status.stx_atime = status.stx_btime = status.stx_ctime = status.stx_mtime = {};
}

std::optional<uint64_t> FileStatuses::pinned_inode(unsigned mode, dev_t device, uint64_t inode, timespec changed) {
  // The root of /proc is known by its inode number, which is 1.
  if (is_in_proc(device) && inode == 1) return inode;
  if (S_ISFIFO(mode) || S_ISSOCK(mode) || is_in_proc(device)) {
    return inodes_.try_emplace(inode, inodes_.size() + 1).first->second;
  }
  if (S_ISREG(mode) && std::pair(changed.tv_sec, changed.tv_nsec) >= std::pair(start_.tv_sec, start_.tv_nsec)) {
    inputs_.add("the times of files that changed during the run");
    has_noted_change_ = true;
  }
  return std::nullopt;
}

}  // namespace tally::replay
