#include "core/output_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <cstdio>

#include "core/error.h"
#include "core/files.h"
#include "core/output_guard.h"

namespace tally {
namespace {

constexpr unsigned permission_bits = 0777;
constexpr int link_limit = 40;  // the kernel's

// With its final slash, or empty.
std::string folder_prefix(const std::string& path) { return path.substr(0, path.size() - base_name(path).size()); }

// Where `path` leads. None if it passes a link of /proc, which stands for an open file and not for a name.
std::optional<std::string> follow_links(std::string path) {
  for (int links = 0; links < link_limit; ++links) {
    const std::string target = link_target(path);
    if (target.empty()) return path;
    struct statfs folder{};
    if (::statfs((folder_prefix(path) + ".").c_str(), &folder) == 0 && folder.f_type == PROC_SUPER_MAGIC) break;
    path = target.starts_with('/') ? target : fmt::format("{}{}", folder_prefix(path), target);
  }
  return std::nullopt;
}

}  // namespace

std::optional<unsigned> permissions_of(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return status.st_mode & permission_bits;
}

std::optional<std::string> replaceable_file(const std::string& path) {
  // The kernel looks first, so that we follow no link that it would refuse, as another user's in /tmp.
  struct stat status{};
  const bool exists = ::stat(path.c_str(), &status) == 0;
  if (exists ? !S_ISREG(status.st_mode) : errno != ENOENT) return std::nullopt;
  std::optional<std::string> place = follow_links(path);
  if (place && exists && ::access((folder_prefix(*place) + ".").c_str(), W_OK) != 0) return std::nullopt;
  return place;
}

Fd open_in_place(const std::string& path, unsigned mode) {
  claim_output(path);
  // What is behind a descriptor was emptied by whoever opened it, unless it is meant to grow, as after ">>".
  const bool is_descriptor = !follow_links(path);
  Fd file = open_file(path, O_WRONLY | O_CREAT | O_APPEND, mode);
  const std::optional<unsigned> permissions = permissions_of(path);
  if (!permissions) return file;
  if (mode == private_mode) check_os(::fchmod(file.get(), private_mode), "keep other users from reading {}", path);
  if (!is_descriptor) check_os(::ftruncate(file.get(), 0), "write {}", path);
  return file;
}

std::optional<unsigned> keep_as_old(const std::string& path, unsigned mode) {
  const std::optional<unsigned> permissions = permissions_of(path);
  if (!permissions) return std::nullopt;
  const std::string old = path + ".old";
  claim_output(old);
  check_os(std::rename(path.c_str(), old.c_str()), "rename {} to {}", path, old);
  // This fails only for another user's file, which holds nothing of ours.
  if (mode == private_mode) ::chmod(old.c_str(), *permissions & 0700);
  return permissions;
}

OutputFile::OutputFile(std::string path, unsigned mode)
    : path_(std::move(path)), mode_(mode), place_(replaceable_file(path_)) {
  if (!place_) {
    fd_ = open_in_place(path_, mode);
    return;
  }
  constexpr size_t longest_stem = 200;  // leaves room for the rest within a name's 255 bytes
  partial_ =
      fmt::format("{}{}.{}.partial", folder_prefix(*place_), base_name(*place_).substr(0, longest_stem), ::gettid());
  ::unlink(partial_.c_str());
  const std::optional<unsigned> permissions = permissions_of(*place_);
  mode &= permissions.value_or(mode);
  fd_ = Fd(check_os(::open(partial_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode), "create {}", path_));
  // Gives back what the umask took. A failure leaves the file more private, as on a file system with no modes.
  if (permissions) ::fchmod(fd_.get(), mode);
}

OutputFile::~OutputFile() {
  if (!partial_.empty()) ::unlink(partial_.c_str());
}

void OutputFile::write(std::string_view data) { write_all(fd_.get(), data, path_); }

void OutputFile::commit(bool keep_old) {
  check_os(::close(fd_.release()), "write {}", path_);
  if (!place_) return;
  claim_output(*place_);
  if (keep_old) keep_as_old(*place_, mode_);
  check_os(std::rename(partial_.c_str(), place_->c_str()), "replace {}", path_);
  partial_.clear();
}

}  // namespace tally
