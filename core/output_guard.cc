#include "core/output_guard.h"

#include <sys/stat.h>

#include <filesystem>
#include <mutex>
#include <optional>
#include <vector>

#include "core/error.h"
#include "core/output_file.h"
#include "core/scratch.h"

namespace tally {
namespace {

using FileIdentity = std::pair<dev_t, ino_t>;

// Only a regular file has contents to lose.
std::optional<FileIdentity> identify_file(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return FileIdentity{status.st_dev, status.st_ino};
}

struct GuardedOutput {
  std::string option;
  std::string path;
  std::optional<FileIdentity> identity;  // none if there is no such file yet
  // PATH.old, which only a trace replaces. So reading it is no error until it is claimed.
  bool is_backup = false;
  std::string role;  // not empty once it has been read

  Error conflict() const {
    return Error(fmt::format("{} is {} itself, and {} would overwrite it", path, role, option),
                 "write to another file");
  }
};

std::mutex guard_mutex;
std::vector<GuardedOutput> guarded_outputs;

bool is_same_output(const GuardedOutput& a, const GuardedOutput& b) {
  if (a.identity || b.identity) return a.identity == b.identity;
  const auto place = [](const GuardedOutput& output) {
    std::error_code ignored;
    return std::filesystem::weakly_canonical(absolute_path(output.path), ignored);
  };
  return !place(a).empty() && place(a) == place(b);
}

}  // namespace

void declare_output(const std::string& option, const std::string& path) {
  const std::scoped_lock lock(guard_mutex);
  std::erase_if(guarded_outputs, [&](const GuardedOutput& output) { return output.option == option; });
  if (path.empty() || path == "-") return;
  const std::optional<std::string> place = replaceable_file(path);
  const GuardedOutput added{option, place.value_or(path), identify_file(path)};
  if (!place && !added.identity) return;
  for (const GuardedOutput& other : guarded_outputs) {
    if (!place || other.is_backup || !is_same_output(other, added)) continue;
    throw Error(fmt::format("{} and {} would both write {}", other.option, option, path),
                "give each a file of its own");
  }
  guarded_outputs.push_back(added);
  guarded_outputs.push_back({option, added.path + ".old", identify_file(added.path + ".old"), true});
}

void note_input(const std::string& path, std::string_view role) {
  const std::scoped_lock lock(guard_mutex);
  for (GuardedOutput& output : guarded_outputs) {
    if (!output.identity || output.identity != identify_file(path)) continue;
    output.role = role;
    if (!output.is_backup) throw output.conflict();
  }
}

void note_arguments(std::span<const std::string> arguments, const std::string& directory) {
  for (const std::string& word : arguments) {
    for (const std::string& name : {word, word.substr(word.find('=') + 1)}) {
      note_input(name.starts_with('/') ? name : fmt::format("{}/{}", directory, name), "the program's argument");
    }
  }
}

void claim_output(const std::string& path) {
  const std::scoped_lock lock(guard_mutex);
  for (GuardedOutput& output : guarded_outputs) {
    if (!output.identity || output.identity != identify_file(path)) continue;
    if (!output.role.empty()) throw output.conflict();
    output.identity.reset();
  }
}

}  // namespace tally
