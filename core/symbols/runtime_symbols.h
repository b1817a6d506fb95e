// Names for code that has no ELF file: what a JIT compiled, and the kernel.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/types.h"

namespace tally::symbols {

struct RuntimeSymbol {
  AddressRange range;
  std::string name;
  std::string module;  // "[kernel]", "[ext4]" or "[jit]"
};

// A perf map: lines of "START SIZE NAME", which a JIT appends as it compiles. Later lines replace earlier ones.
class JitMap {
 public:
  // /tmp/perf-PID.map, as that process sees it, so that a JIT in a container is found too. Make it while the process
  // is alive. A file that belongs neither to us, to root nor to that process's user is ignored.
  explicit JitMap(Pid pid);
  explicit JitMap(std::string path);

  // Reads any new lines first. The result is valid until the next call.
  const RuntimeSymbol* find(Address address);

 private:
  void refresh();
  void add(RuntimeSymbol symbol);

  std::vector<std::string> paths_;
  unsigned owner_ = 0;
  uint64_t consumed_ = 0;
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
