// Finding source files, and choosing which of their lines to show.
#include <sys/stat.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "core/error.h"
#include "core/files.h"
#include "core/symbols/elf/debuginfod.h"
#include "core/symbols/paths.h"
#include "core/text.h"
#include "report/annotate/listing.h"

namespace tally::annotate {
namespace {

constexpr off_t source_size_limit = 64 << 20;
constexpr size_t source_line_limit = 1000;  // bytes; generated code can have far longer lines
// Lines with no code are shown if they are this near to one that has, or in a gap no longer than this.
constexpr uint32_t context_lines = 2;
constexpr uint32_t bridged_gap = 12;

struct SourceFile {
  std::string path;
  std::string text;
  uint64_t modified = 0;
};

std::optional<SourceFile> read_source(const std::string& path) {
  struct stat status{};
  // Files of /proc claim to be regular and empty.
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0 ||
      status.st_size > source_size_limit) {
    return std::nullopt;
  }
  auto text = try_read_file(path);
  if (!text) return std::nullopt;
  return SourceFile{path, std::move(*text),
                    static_cast<uint64_t>(status.st_mtim.tv_sec) * 1'000'000'000 + status.st_mtim.tv_nsec};
}

// A mapping replaces whole components. One from "." applies to every relative path.
std::optional<std::string> mapped_path(const std::string& path, const SourceMapping& mapping) {
  std::string from = symbols::tidy_path(mapping.from);
  if (path == from) return mapping.to;
  if (!from.empty() && from != "/") from += '/';
  if (!path.starts_with(from) || (from.empty() && path.starts_with('/'))) return std::nullopt;
  return symbols::join_path(mapping.to, std::string_view(path).substr(from.size()));
}

std::optional<SourceFile> find_source(const std::string& path, const BuildFacts& build, const ListingOptions& options,
                                      std::vector<std::string>& notes) {
  for (const SourceMapping& mapping : options.source_map) {
    const auto mapped = mapped_path(path, mapping);
    if (auto file = mapped ? read_source(*mapped) : std::nullopt) return file;
  }
  if (auto file = read_source(path)) return file;
  try {
    const auto downloaded = symbols::download_source(build.build_id, path);
    auto file = downloaded ? read_source(*downloaded) : std::nullopt;
    if (file) file->modified = 0;  // it was found by build id, so its date does not matter
    return file;
  } catch (const Error& error) {
    add_note(notes, error.what());
    return std::nullopt;
  }
}

std::set<uint32_t> lines_around(const std::set<uint32_t>& with_code, size_t line_count) {
  std::set<uint32_t> shown = with_code;
  uint64_t previous = 0;
  for (const uint64_t line : with_code) {
    const bool bridged = previous != 0 && line - previous <= bridged_gap;
    const uint64_t first = bridged ? previous : line - std::min<uint64_t>(line - 1, context_lines);
    for (uint64_t number = first; number <= std::min<uint64_t>(line + context_lines, line_count); ++number) {
      shown.insert(static_cast<uint32_t>(number));
    }
    previous = line;
  }
  return shown;
}

SourceExcerpt make_excerpt(const std::string& path, const std::set<uint32_t>& with_code,
                           const std::optional<SourceFile>& file) {
  SourceExcerpt excerpt{path};
  std::vector<std::string_view> lines;
  if (file) {
    excerpt.found = file->path;
    std::string_view text = file->text;
    if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
    if (text.ends_with('\n')) text.remove_suffix(1);
    lines = split(text, '\n');
  }
  for (const uint32_t number : lines_around(with_code, lines.size())) {
    SourceLine line{.number = number, .has_code = with_code.contains(number)};
    if (number <= lines.size()) {
      std::string_view text = lines[number - 1];
      if (text.ends_with('\r')) text.remove_suffix(1);
      line.text = text.substr(0, source_line_limit);
    }
    excerpt.lines.push_back(std::move(line));
  }
  return excerpt;
}

}  // namespace

SourceMapping parse_source_mapping(std::string_view text) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos || equals == 0 || equals + 1 == text.size()) {
    throw Error(fmt::format("the source map '{}' is not OLD=NEW", text), "for example, /build/app=/home/me/app");
  }
  return {std::string(text.substr(0, equals)), std::string(text.substr(equals + 1))};
}

void add_sources(Listing& listing, const BuildFacts& build, const ListingOptions& options,
                 std::vector<std::string>& notes) {
  std::vector<std::string> paths;
  std::map<std::string, std::set<uint32_t>> with_code;
  for (const ListedInstruction& instruction : listing.instructions) {
    for (const Place& place : std::views::reverse(instruction.frames)) {
      if (place.file.empty() || place.line == 0) continue;
      if (!with_code.contains(place.file)) paths.push_back(place.file);
      with_code[place.file].insert(place.line);
    }
  }
  for (const std::string& path : paths) {
    const auto file = find_source(path, build, options, notes);
    listing.sources.push_back(make_excerpt(path, with_code[path], file));
    if (!file) {
      add_note(notes, fmt::format("cannot read {}: if it has moved, use --source-map OLD=NEW", path));
    } else if (build.modified != 0 && file->modified > build.modified) {
      listing.sources.back().newer_than_binary = true;
      add_note(notes, fmt::format("{} is newer than {}, so its lines may not match", file->path, listing.module));
    }
  }
}

}  // namespace tally::annotate
