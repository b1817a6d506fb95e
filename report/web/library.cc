#include "report/web/library.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "core/error.h"
#include "core/escape.h"
#include "core/files.h"
#include "core/trace/reader.h"

namespace tally::web {
namespace {

std::string version_of(const struct stat& status) {
  return fmt::format("{:x}-{:x}-{:x}", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

}  // namespace

std::string file_version(const std::string& path) {
  struct stat status{};
  stat(path.c_str(), &status);
  return version_of(status);
}

void Library::add_file(const std::string& path) {
  const Fd file = open_file(path, O_RDONLY | O_NONBLOCK);
  struct stat status{};
  if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
    throw Error(fmt::format("{} is not a regular file", path), "name a trace or an ELF file");
  }
  std::string magic(4, '\0');
  const bool is_elf = pread(file.get(), magic.data(), magic.size(), 0) == 4 && magic == "\177ELF";
  if (!is_elf) const trace::Reader checks_the_header(path);
  if (std::ranges::count(files_, path, &LibraryFile::path) > 0) return;
  files_.push_back({printable(base_name(path)), path, is_elf ? FileKind::elf : FileKind::trace});
}

std::vector<LibraryFile> Library::list() const {
  std::vector<LibraryFile> files;
  std::set<std::string> names;
  const auto add = [&](LibraryFile file, const struct stat& status) {
    file.size = status.st_size;
    file.modified = status.st_mtim.tv_sec * uint64_t{1'000'000'000} + status.st_mtim.tv_nsec;
    file.version = version_of(status);
    const std::string stem = file.name;
    for (int copy = 2; !names.insert(file.name).second; ++copy) file.name = fmt::format("{} ({})", stem, copy);
    files.push_back(std::move(file));
  };
  for (const LibraryFile& file : files_) {
    // One that has gone keeps its place, so that no other takes its name.
    struct stat status{};
    stat(file.path.c_str(), &status);
    add(file, status);
  }
  for (const std::string& directory : directories_) {
    for (const std::string& name : list_directory(directory)) {
      const std::string path = fmt::format("{}/{}", directory, name);
      struct stat status{};
      if (name.ends_with(".tally") && lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode)) {
        add({printable(name), path}, status);
      }
    }
  }
  return files;
}

LibraryFile Library::find(const std::string& name) const {
  for (LibraryFile& file : list()) {
    if (file.name == name) return std::move(file);
  }
  throw Error(fmt::format("\"{}\" is not one of the files that this server offers", name),
              "choose one from its list, or start `tally view` with that file", ENOENT);
}

}  // namespace tally::web
