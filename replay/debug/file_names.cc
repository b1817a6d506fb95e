#include "replay/debug/file_names.h"

#include <algorithm>
#include <filesystem>

#include "core/escape.h"
#include "core/files.h"

namespace tally::replay {
namespace {

namespace fs = std::filesystem;

// Whether gdb, opening it on this machine, would find scripts or debug information that it cannot fetch from us.
bool has_companions(const fs::path& path) {
  const std::string name = path.string();
  const std::array<std::string, 6> companions = {name + "-gdb.py",
                                                 name + "-gdb.gdb",
                                                 "/usr/share/gdb/auto-load" + name + "-gdb.py",
                                                 "/usr/lib/debug" + name + "-gdb.py",
                                                 name + ".debug",
                                                 (path.parent_path() / ".debug" / path.filename()).string() + ".debug"};
  // Distributions register scripts under /usr/lib or under /lib, which is a link to it.
  const bool is_registered_by_link =
      name.starts_with("/usr/") && path_exists("/usr/share/gdb/auto-load" + name.substr(4) + "-gdb.py");
  return is_registered_by_link || std::ranges::any_of(companions, path_exists);
}

}  // namespace

FileNames::FileNames(Debugger& debugger, bool shares_folder) : debugger_(debugger) {
  // The parent of the root is the root, so too many steps do no harm.
  constexpr ptrdiff_t deepest_folder = 24;
  std::error_code failure;
  const fs::path here = fs::current_path(failure);
  const ptrdiff_t depth = shares_folder && !failure ? std::distance(here.begin(), here.end()) - 1 : deepest_folder;
  way_to_root_ = "..";
  for (ptrdiff_t i = 1; i < depth; ++i) way_to_root_ += "/..";
}

std::string FileNames::program_name() {
  const FileId program = debugger_.space().program;
  return name_of(program, debugger_.recording().file(program).path);
}

std::string FileNames::library_list(std::span<const LoadedObject> objects) {
  if (objects.empty()) return {};
  const std::vector<process::MapEntry> maps = process::read_maps(debugger_.current_thread().task().tid());
  std::string xml = fmt::format(R"(<library-list-svr4 version="1.0" main-lm="{}">)", hex(objects.front().link_map));
  for (const LoadedObject& object : objects.subspan(1)) {
    const process::MapEntry* const mapping = process::entry_at(maps, object.dynamic_section);
    const std::optional<FileId> file = mapping != nullptr ? file_of_copy(mapping->path) : std::nullopt;
    if (!file) continue;
    const bool is_absolute = object.name.starts_with('/');
    const std::string& name = name_of(*file, is_absolute ? object.name : debugger_.recording().file(*file).path);
    xml += fmt::format(R"(<library name="{}" lm="{}" l_addr="{}" l_ld="{}" lmid="{}"/>)", escape_markup(name),
                       hex(object.link_map), hex({object.bias}), hex(object.dynamic_section), hex(object.name_space));
  }
  return xml + "</library-list-svr4>";
}

std::string FileNames::name_of(const process::MapEntry& mapping) {
  const std::optional<FileId> file = file_of_copy(mapping.path);
  return file ? name_of(*file, debugger_.recording().file(*file).path) : "";
}

const std::string& FileNames::name_of(FileId file, const std::string& usual_name) {
  const auto [known, is_new] = names_.try_emplace(file, usual_name);
  std::string& name = known->second;
  if (is_new) {
    const std::string& original = debugger_.recording().file(file).path;
    if (is_all_local_ && !is_unchanged(file, name)) name = debugger_.files().path_of(file);
    // Rust names its script in a section.
    const auto names_scripts = [&] {
      return file == debugger_.space().program &&
             try_read_file(debugger_.files().path_of(file)).value_or("").find(".debug_gdb_scripts") !=
                 std::string::npos;
    };
    if (!is_all_local_ && (has_companions(original) || names_scripts()) && is_unchanged(file, name))
      name = way_to_root_ + name;
  }
  last_told_[name] = file;
  return name;
}

std::optional<FileId> FileNames::file_of_copy(const std::string& copy) {
  const std::string original = pmu::original_path_of(copy);
  const Recording& recording = debugger_.recording();
  for (uint32_t number = 1; number <= recording.files() && original != copy; ++number) {
    const FileId file{number};
    if (recording.file(file).path.starts_with(original) && debugger_.files().path_of(file) == copy) return file;
  }
  return std::nullopt;
}

bool FileNames::is_unchanged(FileId file, const std::string& path) {
  std::error_code failure;
  if (!fs::is_regular_file(path, failure) || fs::file_size(path, failure) != debugger_.recording().file(file).size)
    return false;
  const std::optional<std::string> content = try_read_file(path);
  return content && content == try_read_file(debugger_.files().path_of(file));
}

// gdb has the loader's name from the program, and that is a link, as /lib64/ld-linux-x86-64.so.2 is. It may have gone.
std::optional<FileId> FileNames::find(const std::string& name) const {
  if (const auto told = last_told_.find(name); told != last_told_.end()) return told->second;
  const Recording& recording = debugger_.recording();
  std::error_code ignored;
  const std::string resolved = fs::canonical(name, ignored);
  const std::string_view base = base_name(name);
  const bool is_library = base.find(".so") != std::string_view::npos;
  std::optional<FileId> namesake;
  for (uint32_t number = 1; number <= recording.files(); ++number) {
    const std::string& known = recording.file(FileId{number}).path;
    if (!known.empty() && (known == name || known == resolved)) return FileId{number};
    if (is_library && (std::string(base_name(known)) + '.').starts_with(std::string(base) + '.'))
      namesake = FileId{number};
  }
  return namesake;
}

}  // namespace tally::replay
