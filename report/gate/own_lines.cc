#include "report/gate/own_lines.h"

#include <filesystem>

#include "core/files.h"
#include "core/source_search.h"
#include "core/text.h"

namespace tally::report::gate {
namespace {

namespace fs = std::filesystem;

struct SourceFile {
  std::string name;
  std::vector<uint32_t> line_hashes;
};

// FNV-1a, which is the same in every build of Tally. Indentation does not count.
uint32_t hash_of_line(std::string_view line) {
  uint32_t hash = 2'166'136'261;
  for (const char letter : trim(line)) hash = (hash ^ static_cast<uint8_t>(letter)) * 16'777'619;
  return hash == 0 ? 1 : hash;
}

bool is_small_file(const fs::path& path) {
  constexpr uintmax_t largest_source = 16 << 20;
  std::error_code error;
  return fs::is_regular_file(path, error) && fs::file_size(path, error) <= largest_source;
}

SourceFile read_source(const std::string& recorded, const std::string& checkout) {
  const std::string path = find_source_file(recorded, checkout).value_or(fs::path(recorded).lexically_normal());
  SourceFile file = {.name = path.starts_with(checkout + '/') ? path.substr(checkout.size() + 1) : path};
  if (!path.starts_with('/') || !is_small_file(path)) return file;
  const std::string text = try_read_file(path).value_or("");
  for (const std::string_view line : split(text, '\n')) file.line_hashes.push_back(hash_of_line(line));
  return file;
}

void identify_lines(diff::Profile& profile, const std::string& checkout, std::map<std::string, SourceFile>& files) {
  std::map<diff::Place, diff::Charge> charges;
  for (const auto& [recorded, charge] : profile.charges) {
    const auto [file, is_new] = files.try_emplace(recorded.file);
    if (is_new && !recorded.file.empty()) file->second = read_source(recorded.file, checkout);
    const auto& [name, hashes] = file->second;
    diff::Charge& sum = charges[{recorded.module, recorded.function, name, recorded.line}];
    for (const auto& [part, cost] : charge.parts) sum.parts[part] += cost;
    if (recorded.line != 0 && recorded.line <= hashes.size()) sum.text = hashes[recorded.line - 1];
  }
  profile.charges = std::move(charges);
}

}  // namespace

void identify_own_lines(diff::Snapshot& run, const std::string& checkout) {
  std::map<std::string, SourceFile> files;
  for (diff::EventCounts& event : run.events) {
    if (event.profile) identify_lines(*event.profile, checkout, files);
    for (auto& [name, profile] : event.region_profiles) identify_lines(profile, checkout, files);
  }
}

}  // namespace tally::report::gate
