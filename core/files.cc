#include "core/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <memory>

#include "core/error.h"
#include "core/output_file.h"
#include "core/output_guard.h"

namespace tally {
namespace {

// Returns 0 or an errno, EFBIG for more than `limit` bytes.
int read_to_end(int fd, size_t limit, std::string& contents) {
  std::array<char, 16384> buffer;
  for (;;) {
    const ssize_t got = retry_interrupted([&] { return ::read(fd, buffer.data(), buffer.size()); });
    if (got <= 0) return got == 0 ? 0 : errno;
    contents.append(buffer.data(), got);
    if (contents.size() > limit) return EFBIG;
  }
}

std::optional<std::string> xdg_directory(const char* variable, std::string_view under_home) {
  // The XDG specification says to ignore a relative path.
  if (const auto base = environment_value(variable); base && base->starts_with('/')) return *base + "/tally";
  if (const auto home = environment_value("HOME")) return fmt::format("{}/{}/tally", *home, under_home);
  return std::nullopt;
}

}  // namespace

Fd open_file(const std::string& path, int flags, unsigned mode) {
  if ((flags & O_ACCMODE) == O_RDONLY) note_input(path);
  if ((flags & O_TRUNC) != 0) claim_output(path);
  const int fd = retry_interrupted([&] { return ::open(path.c_str(), flags | O_CLOEXEC, mode); });
  return Fd(check_os(fd, "{} {}", (flags & O_CREAT) != 0 ? "create" : "open", path));
}

std::string read_file(const std::string& path, size_t limit) {
  std::string contents;
  const int error = read_to_end(open_file(path, O_RDONLY).get(), limit, contents);
  if (error == EFBIG) {
    throw Error(fmt::format("{} is larger than the limit of {} bytes", path, limit), "check that it is the right file");
  }
  if (error != 0) throw os_error(error, "read " + path);
  return contents;
}

std::optional<std::string> try_read_file(const std::string& path) {
  note_input(path);
  const Fd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string contents;
  if (!fd || read_to_end(fd.get(), default_read_limit, contents) != 0) return std::nullopt;
  return contents;
}

void write_all(int fd, std::string_view data, std::string_view subject) {
  while (!data.empty()) {
    const ssize_t written = retry_interrupted([&] { return ::write(fd, data.data(), data.size()); });
    data.remove_prefix(check_os(written, "write {}", subject));
  }
}

void write_file(const std::string& path, std::string_view data, unsigned mode) {
  write_file(path, std::span(&data, 1), mode);
}

void write_file(const std::string& path, std::span<const std::string_view> pieces, unsigned mode) {
  OutputFile file(path, mode);
  for (const std::string_view piece : pieces) file.write(piece);
  file.commit();
}

bool path_exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

std::vector<std::string> list_directory(const std::string& path) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(::opendir(path.c_str()), ::closedir);
  if (!directory) return names;
  while (const dirent* entry = ::readdir(directory.get())) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  std::ranges::sort(names);
  return names;
}

void make_directories(const std::string& path) {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    const std::string prefix = path.substr(0, end);
    if (::mkdir(prefix.c_str(), 0700) != 0 && errno != EEXIST) check_os(-1, "create the directory {}", prefix);
  }
}

std::string link_target(const std::string& path) {
  std::string target(PATH_MAX, '\0');
  const ssize_t size = ::readlink(path.c_str(), target.data(), target.size());
  target.resize(size < 0 ? 0 : size);
  return target;
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::optional<std::string> environment_value(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<std::string> cache_directory() { return xdg_directory("XDG_CACHE_HOME", ".cache"); }
std::optional<std::string> config_directory() { return xdg_directory("XDG_CONFIG_HOME", ".config"); }
std::optional<std::string> state_directory() { return xdg_directory("XDG_STATE_HOME", ".local/state"); }
std::string temporary_directory() { return environment_value("TMPDIR").value_or("/tmp"); }

}  // namespace tally
