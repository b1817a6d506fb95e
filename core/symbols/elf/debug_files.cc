#include "core/symbols/elf/debug_files.h"

#include <libdeflate.h>

#include "core/cursor.h"
#include "core/files.h"
#include "core/log.h"
#include "core/symbols/elf/debuginfod.h"
#include "core/symbols/elf/decompress.h"
#include "core/symbols/paths.h"
#include "core/text.h"

namespace tally::symbols {
namespace {

// What a candidate must agree with: the build id or, for a module with none, the debuglink's checksum.
struct DebugIdentity {
  std::string build_id;
  std::optional<uint32_t> checksum;
};

std::vector<std::string> debug_roots() {
  std::vector<std::string> roots;
  const std::string chosen = environment_value("TALLY_DEBUG_DIRS").value_or("/usr/lib/debug");
  for (const std::string_view root : split(chosen, ':')) {
    if (!root.empty()) roots.emplace_back(root);
  }
  return roots;
}

std::vector<std::string> build_id_paths(const std::string& id) {
  std::vector<std::string> paths;
  if (id.size() <= 2) return paths;
  for (const std::string& root : debug_roots()) {
    paths.push_back(fmt::format("{}/.build-id/{}/{}.debug", root, id.substr(0, 2), id.substr(2)));
  }
  return paths;
}

void add_debuglink_paths(const std::string& module, std::string_view name, std::vector<std::string>& paths) {
  const std::string real = real_path(module);
  const std::string_view folder = folder_of(real);
  if (name != base_name(real)) paths.push_back(fmt::format("{}/{}", folder, name));
  paths.push_back(fmt::format("{}/.debug/{}", folder, name));
  for (const std::string& root : debug_roots()) {
    paths.push_back(fmt::format("{}{}/{}", root, folder, name));
    paths.push_back(fmt::format("{}/{}", root, name));
  }
}

// Empty if the file is the right one.
std::string mismatch(const ElfFile& candidate, const DebugIdentity& wanted) {
  if (!wanted.build_id.empty() && !candidate.build_id().empty()) {
    if (candidate.build_id() == wanted.build_id) return {};
    return fmt::format("its build id is {}, not {}", candidate.build_id(), wanted.build_id);
  }
  if (!wanted.checksum) return "it has no build id";
  const uint32_t checksum = libdeflate_crc32(0, candidate.image().data(), candidate.image().size());
  if (checksum == *wanted.checksum) return {};
  return fmt::format("its checksum is {:08x}, not {:08x}", checksum, *wanted.checksum);
}

std::unique_ptr<ElfFile> open_if_matching(const std::string& path, const DebugIdentity& wanted, const ElfFile& owner,
                                          Notes& notes) {
  if (!path_exists(path)) return nullptr;
  std::unique_ptr<ElfFile> file;
  notes.attempt(owner.path(), [&] { file = ElfFile::open(path); });
  if (!file) return nullptr;
  if (const std::string reason = mismatch(*file, wanted); !reason.empty()) {
    notes.add(fmt::format("{}: refused the stale debug file {}: {}", owner.path(), path, reason));
    return nullptr;
  }
  explain("{}: using the debug file {}", owner.path(), path);
  return file;
}

std::unique_ptr<ElfFile> first_matching(const std::vector<std::string>& paths, const DebugIdentity& wanted,
                                        const ElfFile& owner, Notes& notes) {
  for (const std::string& path : paths) {
    if (auto file = open_if_matching(path, wanted, owner, notes)) return file;
  }
  const auto downloaded = download_debug_file(wanted.build_id);
  return downloaded ? open_if_matching(*downloaded, wanted, owner, notes) : nullptr;
}

}  // namespace

std::unique_ptr<ElfFile> find_debug_file(ElfFile& module, Notes& notes) {
  DebugIdentity wanted{module.build_id()};
  std::vector<std::string> paths = build_id_paths(wanted.build_id);
  if (const Section* link = module.section(".gnu_debuglink")) {
    Cursor cursor(module.contents(link), ".gnu_debuglink");
    const std::string_view name = cursor.read_c_string();
    cursor.seek(align_up(cursor.position(), 4));
    wanted.checksum = cursor.read<uint32_t>();
    add_debuglink_paths(module.path(), name, paths);
  }
  return first_matching(paths, wanted, module, notes);
}

std::unique_ptr<ElfFile> find_shared_debug_file(ElfFile& debug, Notes& notes) {
  const Section* link = debug.section(".gnu_debugaltlink");
  if (link == nullptr) return nullptr;
  Cursor cursor(debug.contents(link), ".gnu_debugaltlink");
  const std::string_view name = cursor.read_c_string();
  const DebugIdentity wanted{hex_bytes(cursor.take(cursor.remaining()))};
  std::vector<std::string> paths = build_id_paths(wanted.build_id);
  paths.push_back(join_path(folder_of(real_path(debug.path())), name));
  auto file = first_matching(paths, wanted, debug, notes);
  if (!file) notes.add(fmt::format("{}: inlined functions lack names without the dwz file {}", debug.path(), name));
  return file;
}

std::unique_ptr<ElfFile> open_mini_debug_info(ElfFile& module) {
  const Section* section = module.section(".gnu_debugdata");
  if (section == nullptr) return nullptr;
  return std::make_unique<ElfFile>(decompress_xz(module.contents(section), section->name), std::string(section->name));
}

}  // namespace tally::symbols
