#include "core/process/maps.h"

#include <sys/sysmacros.h>

#include <algorithm>

#include "core/cursor.h"
#include "core/process/proc_file.h"
#include "core/process/substitute_vdso.h"
#include "core/text.h"

namespace tally::process {
namespace {

// Takes the text before `separator` off the front of `line`.
std::string_view take_field(std::string_view& line, char separator) {
  const std::string_view field = line.substr(0, line.find(separator));
  line.remove_prefix(std::min(field.size() + 1, line.size()));
  return field;
}

std::optional<MapEntry> parse_map_line(std::string_view line) {
  const auto begin = parse_unsigned(take_field(line, '-'), 16);
  const auto end = parse_unsigned(take_field(line, ' '), 16);
  const std::string_view mode = take_field(line, ' ');
  const auto offset = parse_unsigned(take_field(line, ' '), 16);
  const auto major = parse_unsigned(take_field(line, ':'), 16);
  const auto minor = parse_unsigned(take_field(line, ' '), 16);
  const auto inode = parse_unsigned(take_field(line, ' '), 10);
  if (!begin || !end || mode.size() != 4 || !offset || !major || !minor || !inode) return std::nullopt;

  constexpr std::string_view deleted_mark = " (deleted)";
  line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
  const bool deleted = line.ends_with(deleted_mark);
  if (deleted) line.remove_suffix(deleted_mark.size());
  // The kernel escapes a newline in a path, and nothing else.
  std::string path(line);
  for (size_t at = 0; (at = path.find("\\012", at)) != std::string::npos;) path.replace(at, 4, "\n");
  return MapEntry{.range = {{*begin}, {*end}},
                  .readable = mode[0] == 'r',
                  .writable = mode[1] == 'w',
                  .executable = mode[2] == 'x',
                  .shared = mode[3] == 's',
                  .file_offset = *offset,
                  .device = makedev(static_cast<unsigned>(*major), static_cast<unsigned>(*minor)),
                  .inode = *inode,
                  .path = std::move(path),
                  .deleted = deleted};
}

}  // namespace

std::vector<MapEntry> parse_maps(std::string_view text) {
  std::vector<MapEntry> entries;
  for (const std::string_view line : split(text, '\n')) {
    if (auto entry = parse_map_line(line)) name_substitute_vdso(entries.emplace_back(std::move(*entry)));
  }
  return entries;
}

std::vector<MapEntry> read_maps(Tid tid) { return parse_maps(read_proc_file(tid, "maps").value_or("")); }

const MapEntry* entry_at(std::span<const MapEntry> maps, Address address) {
  const auto found = std::ranges::upper_bound(maps, address, {}, [](const MapEntry& entry) { return entry.range.end; });
  return found != maps.end() && found->range.contains(address) ? &*found : nullptr;
}

std::optional<uint64_t> read_auxiliary_value(Tid tid, uint64_t type) {
  const std::string vector = read_proc_file(tid, "auxv").value_or("");
  for (Cursor cursor(as_bytes(vector), "the auxiliary vector"); !cursor.at_end();) {
    const auto key = cursor.read<uint64_t>();
    const auto value = cursor.read<uint64_t>();
    if (key == type) return value;
  }
  return std::nullopt;
}

}  // namespace tally::process
