// Names for code that has no ELF file: what a JIT compiled, and the kernel.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/types.h"

namespace tally::symbols {

class JitDumpParser;

// A line of source, which holds from an offset in a function up to the next one's.
struct RuntimeLine {
  uint64_t offset = 0;
  uint32_t line = 0;
  std::shared_ptr<const std::string> file;
};

struct RuntimeSymbol {
  AddressRange range;
  std::string name;
  std::string module;  // "[kernel]", "[ext4]" or "[jit]"
  std::vector<RuntimeLine> lines = {};
  bool replaces_another = false;  // other code has had some of its addresses

  // Null if none is known.
  const RuntimeLine* line_at(Address address) const;
};

// A perf map: lines of "START SIZE NAME", which a JIT appends as it compiles. Or a jitdump, which has source lines too.
// Later entries replace earlier ones.
class JitMap {
 public:
  // /tmp/perf-PID.map, as that process sees it, so that a JIT in a container is found too. Make it while the process
  // is alive. A file that belongs neither to us, to root nor to that process's user is ignored.
  explicit JitMap(Pid pid);
  explicit JitMap(std::string path);

  // Reads that jitdump in place of the perf map, once it has any functions.
  void follow_dump(const std::string& path);

  // Reads any new entries first. The result is valid until the next call.
  const RuntimeSymbol* find(Address address);

 private:
  std::optional<std::string> read_more(const std::string& path, uint64_t& consumed);
  void refresh();
  bool refresh_from_dump();
  void add(RuntimeSymbol symbol);

  std::vector<std::string> paths_;
  unsigned owner_ = 0;
  uint64_t consumed_ = 0;
  std::string dump_path_;
  std::shared_ptr<JitDumpParser> dump_;
  uint64_t dump_consumed_ = 0;
  bool dump_has_functions_ = false;
  std::map<Address, RuntimeSymbol> symbols_;
};

class KernelSymbols {
 public:
  // From /proc/kallsyms.
  static KernelSymbols load();
  static KernelSymbols parse(std::string kallsyms);

  const RuntimeSymbol* find(Address address) const;
  // Why there are no symbols, and what to do; empty if there are some.
  std::string hint() const;

 private:
  // Of the kernel's hundred thousand symbols a trace has a few, so a line is read in full only when it is found.
  struct Line {
    uint64_t address;
    size_t position;  // of its type letter in text_
  };

  std::string text_;
  std::vector<Line> lines_;                            // by address
  mutable std::map<uint64_t, RuntimeSymbol> symbols_;  // those that were found
};

}  // namespace tally::symbols
