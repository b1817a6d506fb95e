#include "core/symbols/runtime_symbols.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "core/files.h"
#include "core/symbols/names.h"
#include "core/text.h"

namespace tally::symbols {
namespace {

constexpr uint64_t jit_map_limit = uint64_t{1} << 30;
// kallsyms gives no sizes. Without a bound, the last symbol of one area would claim the gap up to the next.
constexpr uint64_t largest_kernel_function = 256 << 10;

std::string_view take_word(std::string_view& line) {
  const std::string_view word = line.substr(0, line.find_first_of(" \t"));
  line = trim(line.substr(word.size()));
  return word;
}

std::optional<uint64_t> take_hex(std::string_view& line) {
  std::string_view word = take_word(line);
  if (word.starts_with("0x")) word.remove_prefix(2);
  return parse_unsigned(word, 16);
}

}  // namespace

JitMap::JitMap(std::string path) : paths_{std::move(path)} {}

JitMap::JitMap(Pid pid) {
  const std::string folder = fmt::format("/proc/{}", pid);
  const std::string status = try_read_file(folder + "/status").value_or("");
  const auto ids = split_words(find_field(status, "NSpid").value_or(""));
  if (!ids.empty()) paths_.push_back(fmt::format("{}/root/tmp/perf-{}.map", folder, ids.back()));
  paths_.push_back(fmt::format("/tmp/perf-{}.map", pid));
  struct stat process{};
  if (::stat(folder.c_str(), &process) == 0) owner_ = process.st_uid;
}

void JitMap::refresh() {
  for (const std::string& path : paths_) {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    if (status.st_uid != 0 && status.st_uid != owner_ && status.st_uid != ::geteuid()) continue;
    const uint64_t size = std::min<uint64_t>(status.st_size, jit_map_limit);
    if (size == consumed_) return;
    if (size < consumed_) {
      symbols_.clear();
      consumed_ = 0;
    }
    const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    std::string text(size - consumed_, '\0');
    text.resize(std::max<ssize_t>(::pread(file.get(), text.data(), text.size(), static_cast<off_t>(consumed_)), 0));
    text.resize(text.rfind('\n') + 1);  // the last line may be half written
    consumed_ += text.size();
    for (std::string_view line : split(text, '\n')) {
      const auto start = take_hex(line);
      const auto length = take_hex(line);
      if (!start || !length || *start + *length <= *start || line.empty()) continue;
      add({{Address{*start}, Address{*start + *length}}, demangle(line), "[jit]"});
    }
    return;
  }
}

void JitMap::add(RuntimeSymbol symbol) {
  auto old = symbols_.lower_bound(symbol.range.begin);
  if (old != symbols_.begin() && std::prev(old)->second.range.overlaps(symbol.range)) --old;
  while (old != symbols_.end() && old->first < symbol.range.end) old = symbols_.erase(old);
  const Address start = symbol.range.begin;
  symbols_.emplace(start, std::move(symbol));
}

const RuntimeSymbol* JitMap::find(Address address) {
  refresh();
  const auto after = symbols_.upper_bound(address);
  if (after == symbols_.begin()) return nullptr;
  const RuntimeSymbol& symbol = std::prev(after)->second;
  return symbol.range.contains(address) ? &symbol : nullptr;
}

KernelSymbols KernelSymbols::load() { return parse(try_read_file("/proc/kallsyms").value_or("")); }

KernelSymbols KernelSymbols::parse(std::string_view kallsyms) {
  struct Line {
    uint64_t address;
    bool is_code;
    std::string_view name;
    std::string_view module;
  };
  std::vector<Line> lines;
  for (std::string_view text : split(kallsyms, '\n')) {
    const uint64_t address = take_hex(text).value_or(0);
    const std::string_view type = take_word(text);
    const std::string_view name = take_word(text);
    if (address == 0 || name.empty()) continue;
    const bool is_code = type.find_first_of("tTwW") == 0 && name != "_etext" && name != "_einittext";
    lines.push_back({address, is_code, name, text});
  }
  // Markers such as _stext and __sched_text_start share their address with a function, which should win.
  const auto key = [](const Line& line) {
    const bool is_marker = line.name.ends_with("text") || line.name.find("_text_") != std::string_view::npos;
    return std::tuple(line.address, !line.is_code, is_marker);
  };
  std::stable_sort(lines.begin(), lines.end(), [&](const Line& a, const Line& b) { return key(a) < key(b); });
  const auto same_address = [](const Line& a, const Line& b) { return a.address == b.address; };
  lines.erase(std::unique(lines.begin(), lines.end(), same_address), lines.end());

  KernelSymbols result;
  for (size_t i = 0; i < lines.size(); ++i) {
    const Line& line = lines[i];
    if (!line.is_code) continue;
    const uint64_t next = i + 1 < lines.size() ? lines[i + 1].address : UINT64_MAX;
    const Address start{line.address};
    result.symbols_.push_back({{start, start + std::min(next - line.address, largest_kernel_function)},
                               function_name(line.name),
                               std::string(line.module.empty() ? "[kernel]" : line.module)});
  }
  return result;
}

const RuntimeSymbol* KernelSymbols::find(Address address) const {
  const auto after = std::partition_point(symbols_.begin(), symbols_.end(),
                                          [&](const RuntimeSymbol& symbol) { return symbol.range.begin <= address; });
  return after != symbols_.begin() && after[-1].range.contains(address) ? &after[-1] : nullptr;
}

std::string KernelSymbols::hint() const {
  if (!symbols_.empty()) return {};
  return "/proc/kallsyms hides the kernel's addresses: record as root, or set kernel.kptr_restrict to 0 and "
         "kernel.perf_event_paranoid to 1";
}

}  // namespace tally::symbols
