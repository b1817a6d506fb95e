#include "core/host/source.h"

#include <sched.h>
#include <sys/auxv.h>
#include <sys/utsname.h>

#include <algorithm>

#include "core/error.h"
#include "core/files.h"
#include "core/text.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace tally::host {
namespace {

std::vector<int> affinity_of_this_thread() {
  std::array<cpu_set_t, 8> set{};  // room for the kernel's largest NR_CPUS
  if (::sched_getaffinity(0, sizeof set, set.data()) != 0) return {std::max(::sched_getcpu(), 0)};
  std::vector<int> cpus;
  for (size_t cpu = 0; cpu < sizeof set * 8; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof set, set.data())) cpus.push_back(static_cast<int>(cpu));
  }
  return cpus;
}

class ThisMachine final : public Source {
 public:
  std::optional<std::string> read(const std::string& path) const override { return try_read_file(path); }
  std::vector<std::string> list(const std::string& directory) const override { return list_directory(directory); }

  CpuidLeaf cpuid([[maybe_unused]] uint32_t leaf, [[maybe_unused]] uint32_t subleaf) const override {
    CpuidLeaf result;
#if defined(__x86_64__)
    __cpuid_count(leaf, subleaf, result.eax, result.ebx, result.ecx, result.edx);
#endif
    return result;
  }

  System system() const override {
    utsname names{};
    ::uname(&names);
    return {names.machine, names.release, names.version, affinity_of_this_thread(), ::getauxval(AT_HWCAP)};
  }
};

}  // namespace

std::string cpuid_text(std::initializer_list<uint32_t> registers) {
  const std::string_view bytes(reinterpret_cast<const char*>(registers.begin()), registers.size() * sizeof(uint32_t));
  return std::string(bytes.substr(0, bytes.find('\0')));
}

std::string Source::read_line(const std::string& path) const { return std::string(trim(read(path).value_or(""))); }

std::optional<int64_t> Source::read_number(const std::string& path) const { return parse_signed(read_line(path)); }

const Source& this_machine() {
  static const ThisMachine machine;
  return machine;
}

void RecordedSource::amend(std::string_view text) {
  for (const std::string_view whole_line : split(text, '\n')) {
    const std::string_view line = trim(whole_line);
    if (line.empty() || line.starts_with('#')) continue;
    const size_t equals = line.find('=');
    if (equals == std::string_view::npos || !set(trim(line.substr(0, equals)), trim(line.substr(equals + 1)))) {
      throw Error(fmt::format("cannot understand '{}' in a recorded host", line), "see core/host/source.h");
    }
  }
}

bool RecordedSource::set(std::string_view key, std::string_view value) {
  if (key.starts_with('/')) return set_file(std::string(key), value);
  if (key.starts_with("cpuid ")) return set_cpuid(key, value);
  if (key == "machine") {
    system_.machine = value;
  } else if (key == "release") {
    system_.release = value;
  } else if (key == "version") {
    system_.version = value;
  } else if (const auto bits = parse_unsigned(value); bits && key == "hwcap") {
    system_.hardware_capabilities = *bits;
  } else if (const auto cpus = parse_cpu_list(value); cpus && key == "allowed_cpus") {
    system_.allowed_cpus = *cpus;
  } else {
    return false;
  }
  return true;
}

bool RecordedSource::set_file(const std::string& path, std::string_view value) {
  if (value == "<absent>") {
    std::erase_if(files_, [&](const auto& file) { return file.first == path || file.first.starts_with(path + "/"); });
    return true;
  }
  std::string contents(value);
  for (size_t at = 0; (at = contents.find("\\n", at)) != std::string::npos;) contents.replace(at, 2, "\n");
  files_[path] = contents + "\n";
  return true;
}

bool RecordedSource::set_cpuid(std::string_view key, std::string_view value) {
  const std::string text = fmt::format("{} {}", key.substr(key.find(' ')), value);
  std::vector<uint32_t> numbers;
  for (const std::string_view word : split_words(text)) {
    const auto number = parse_unsigned(word);
    if (!number || *number > UINT32_MAX) return false;
    numbers.push_back(static_cast<uint32_t>(*number));
  }
  if (numbers.size() != 6) return false;
  leaves_[{numbers[0], numbers[1]}] = {numbers[2], numbers[3], numbers[4], numbers[5]};
  return true;
}

std::optional<std::string> RecordedSource::read(const std::string& path) const {
  const auto found = files_.find(path);
  if (found == files_.end()) return std::nullopt;
  return found->second;
}

std::vector<std::string> RecordedSource::list(const std::string& directory) const {
  const std::string prefix = directory + "/";
  std::vector<std::string> names;
  for (auto file = files_.lower_bound(prefix); file != files_.end() && file->first.starts_with(prefix); ++file) {
    names.emplace_back(split(std::string_view(file->first).substr(prefix.size()), '/').front());
  }
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  return names;
}

CpuidLeaf RecordedSource::cpuid(uint32_t leaf, uint32_t subleaf) const {
  const auto found = leaves_.find({leaf, subleaf});
  return found == leaves_.end() ? CpuidLeaf{} : found->second;
}

}  // namespace tally::host
