#include "core/scratch.h"

#include <array>
#include <climits>
#include <cstdlib>

#include "core/error.h"
#include "core/files.h"

namespace tally {

ScratchDirectory::ScratchDirectory() : path_(absolute_path(temporary_directory()) + "/tally-XXXXXX") {
  if (::mkdtemp(path_.data()) != nullptr) return;
  throw os_error(errno, "create a directory in " + temporary_directory(), "set TMPDIR to a folder that you can write");
}

ScratchDirectory::~ScratchDirectory() {
  for (const std::string& name : list_directory(path_)) ::unlink(file(name).c_str());
  ::rmdir(path_.c_str());
}

std::string ScratchDirectory::file(std::string_view name) const { return fmt::format("{}/{}", path_, name); }

std::string absolute_path(const std::string& path, const std::string& directory) {
  if (path.starts_with('/')) return path;
  if (!directory.empty()) return absolute_path(directory) + (path == "." ? "" : "/" + path);
  std::array<char, PATH_MAX> current{};
  if (::getcwd(current.data(), current.size()) == nullptr) throw os_error(errno, "find the current directory");
  return absolute_path(path, current.data());
}

}  // namespace tally
