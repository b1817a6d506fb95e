#include "replay/pin/file_statuses.h"

namespace tally::replay {

void FileStatuses::after_call(process::Task& task, const Call& call, Inputs& inputs) {
  const process::Memory& memory = task.memory();
  if (call.number == SYS_statx) {
    auto status = memory.read_value<struct statx>(call.pointer(4));
    if (!status) return;
    const auto inode =
        judge(status->stx_mode, status->stx_ino, {status->stx_ctime.tv_sec, status->stx_ctime.tv_nsec}, inputs);
    if (!inode) return;
    status->stx_ino = *inode;
    status->stx_atime = status->stx_btime = status->stx_ctime = status->stx_mtime = {};
    memory.write_value(call.pointer(4), *status);
  } else if (call.number == SYS_stat || call.number == SYS_lstat || call.number == SYS_fstat ||
             call.number == SYS_newfstatat) {
    const Address place = call.pointer(call.number == SYS_newfstatat ? 2 : 1);
    auto status = memory.read_value<struct stat>(place);
    const auto inode = status ? judge(status->st_mode, status->st_ino, status->st_ctim, inputs) : std::nullopt;
    if (!inode) return;
    status->st_ino = *inode;
    status->st_atim = status->st_ctim = status->st_mtim = {};
    memory.write_value(place, *status);
  }
}

std::optional<uint64_t> FileStatuses::judge(unsigned mode, uint64_t inode, timespec changed, Inputs& inputs) {
  if (S_ISFIFO(mode) || S_ISSOCK(mode)) return inodes_.try_emplace(inode, inodes_.size() + 1).first->second;
  if (S_ISREG(mode) && std::pair(changed.tv_sec, changed.tv_nsec) >= std::pair(start_.tv_sec, start_.tv_nsec)) {
    inputs.add("the times of files that changed during the run");
  }
  return std::nullopt;
}

}  // namespace tally::replay
