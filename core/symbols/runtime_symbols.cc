#include "core/symbols/runtime_symbols.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>

#include "core/files.h"
#include "core/symbols/jit_dump.h"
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

const RuntimeLine* RuntimeSymbol::line_at(Address address) const {
  if (lines.empty()) return nullptr;
  const auto after = std::ranges::upper_bound(lines, address - range.begin, {}, &RuntimeLine::offset);
  return &*(after == lines.begin() ? after : std::prev(after));
}

void JitMap::follow_dump(const std::string& path) {
  if (path == dump_path_) return;
  dump_path_ = path;
  dump_consumed_ = 0;
}

// The bytes from `consumed` on. Nothing if the file is not there, or not to be trusted.
std::optional<std::string> JitMap::read_more(const std::string& path, uint64_t& consumed) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  if (status.st_uid != 0 && status.st_uid != owner_ && status.st_uid != ::geteuid()) return std::nullopt;
  const uint64_t size = std::min<uint64_t>(status.st_size, jit_map_limit);
  if (size == consumed) return "";
  if (size < consumed) {
    symbols_.clear();
    consumed = 0;
  }
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::string text(size - consumed, '\0');
  text.resize(std::max<ssize_t>(::pread(file.get(), text.data(), text.size(), static_cast<off_t>(consumed)), 0));
  return text;
}

bool JitMap::refresh_from_dump() {
  const std::optional<std::string> bytes = dump_path_.empty() ? std::nullopt : read_more(dump_path_, dump_consumed_);
  if (!bytes || bytes->empty()) return dump_has_functions_;
  if (dump_consumed_ == 0) dump_ = std::make_shared<JitDumpParser>();
  const auto loaded = [&](RuntimeSymbol symbol) {
    dump_has_functions_ = true;
    add(std::move(symbol));
  };
  const auto moved = [&](Address from, Address to) {
    const auto old = symbols_.find(from);
    if (old == symbols_.end() || to + old->second.range.size() <= to) return;
    // The old place keeps its name until other code comes there, since its costs may be named later.
    RuntimeSymbol symbol = old->second;
    symbol.range = {to, to + symbol.range.size()};
    add(std::move(symbol));
  };
  dump_consumed_ += dump_->parse(as_bytes(*bytes), {loaded, moved});
  return dump_has_functions_;
}

void JitMap::refresh() {
  if (refresh_from_dump()) return;
  for (const std::string& path : paths_) {
    std::optional<std::string> text = read_more(path, consumed_);
    if (!text) continue;
    text->resize(text->rfind('\n') + 1);  // the last line may be half written
    consumed_ += text->size();
    for (std::string_view line : split(*text, '\n')) {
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
  for (; old != symbols_.end() && old->first < symbol.range.end; old = symbols_.erase(old)) {
    symbol.replaces_another |= old->second.replaces_another || old->second.name != symbol.name;
  }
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

KernelSymbols KernelSymbols::parse(std::string kallsyms) {
  KernelSymbols result;
  const std::string_view text = result.text_ = std::move(kallsyms);
  for (size_t start = 0; start < text.size(); start = std::min(text.find('\n', start), text.size()) + 1) {
    uint64_t address = 0;
    const char* end = std::from_chars(text.data() + start, text.data() + text.size(), address, 16).ptr;
    if (address != 0 && *end == ' ') result.lines_.push_back({address, static_cast<size_t>(end + 1 - text.data())});
  }
  // Only modules are out of order.
  const auto by_address = [](const Line& a, const Line& b) { return a.address < b.address; };
  const auto unsorted = std::is_sorted_until(result.lines_.begin(), result.lines_.end(), by_address);
  std::stable_sort(unsorted, result.lines_.end(), by_address);
  std::inplace_merge(result.lines_.begin(), unsorted, result.lines_.end(), by_address);
  return result;
}

const RuntimeSymbol* KernelSymbols::find(Address address) const {
  const auto after = std::ranges::upper_bound(lines_, address.value, {}, &Line::address);
  if (after == lines_.begin() || address.value - after[-1].address >= largest_kernel_function) return nullptr;
  const Address start{after[-1].address};
  if (const auto known = symbols_.find(start.value); known != symbols_.end()) return &known->second;
  const uint64_t next = after != lines_.end() ? after->address : UINT64_MAX;
  const AddressRange range{start, start + std::min(next - start.value, largest_kernel_function)};
  const RuntimeSymbol* found = nullptr;
  for (auto line = std::ranges::lower_bound(lines_, start.value, {}, &Line::address); line != after; ++line) {
    std::string_view rest = std::string_view(text_).substr(line->position);
    rest = rest.substr(0, rest.find('\n'));
    const std::string_view type = take_word(rest);
    const std::string_view name = take_word(rest);
    if (type.find_first_of("tTwW") != 0 || name.empty() || name == "_etext" || name == "_einittext") continue;
    found = &(symbols_[start.value] = {range, function_name(name), std::string(rest.empty() ? "[kernel]" : rest)});
    // Markers such as _stext and __sched_text_start share their address with a function, which should win.
    if (!name.ends_with("text") && name.find("_text_") == std::string_view::npos) break;
  }
  return found;
}

std::string KernelSymbols::hint() const {
  if (!lines_.empty()) return {};
  return "/proc/kallsyms hides the kernel's addresses: record as root, or set kernel.kptr_restrict to 0 and "
         "kernel.perf_event_paranoid to 1";
}

}  // namespace tally::symbols
