// Choosing which lines of its sources a listing shows.
#include <algorithm>
#include <ranges>
#include <set>

#include "core/error.h"
#include "core/symbols/paths.h"
#include "core/text.h"
#include "report/annotate/listing.h"

namespace tally::annotate {
namespace {

constexpr size_t source_line_limit = 1000;  // bytes; generated code can have far longer lines
// Lines with no code are shown if they are this near to one that has, or in a gap no longer than this.
constexpr uint32_t context_lines = 2;
constexpr uint32_t bridged_gap = 12;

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

SourceExcerpt make_excerpt(const std::string& path, const std::set<uint32_t>& with_code, const SourceFile& file) {
  SourceExcerpt excerpt{.path = path, .newer_than_binary = file.newer_than_binary};
  std::vector<std::string_view> lines;
  if (file.status == SourceFile::Status::read) {
    excerpt.found = file.path;
    std::string_view text = file.text;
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

// One note for each reason, however many files it holds for.
std::string unread_note(SourceFile::Status status, const std::vector<std::string>& paths, const std::string& module) {
  const std::string& first = paths.front();
  const std::string others = paths.size() == 1 ? "" : fmt::format(" (and {} more)", paths.size() - 1);
  if (status == SourceFile::Status::missing) {
    return fmt::format("cannot read {}{}: if it has moved, use --source-map OLD=NEW", first, others);
  }
  if (status == SourceFile::Status::not_source) {
    return fmt::format(
        "{}{} is not evidently a source file, so it is not read: if it is one, use --source-map FILE=FILE", first,
        others);
  }
  return fmt::format("{0}{1} is newer than {2}, so its text is left out: if it is unchanged, use --source-map {3}={3}",
                     first, others, module, symbols::folder_of(first));
}

}  // namespace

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
  std::map<SourceFile::Status, std::vector<std::string>> unread;
  for (const std::string& path : paths) {
    SourceFile file;
    try {
      file = find_source(path, build, options.source_map);
    } catch (const Error& error) {
      add_note(notes, error.what());
    }
    listing.sources.push_back(make_excerpt(path, with_code[path], file));
    if (file.status != SourceFile::Status::read) {
      unread[file.status].push_back(path);
    } else if (file.newer_than_binary) {
      add_note(notes, fmt::format("{} is newer than {}, so its lines may not match", file.path, listing.module));
    }
  }
  for (const auto& [status, files] : unread) add_note(notes, unread_note(status, files, listing.module));
}

}  // namespace tally::annotate
