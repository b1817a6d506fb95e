// What the fuzz targets share. A target passes an input if it returns; any exception but an Error is a fault.
#pragma once

#include "core/error.h"
#include "core/fd.h"
#include "core/log.h"
#include "core/types.h"

// Each target defines the first. They have the names that libFuzzer gives them.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);  // NOLINT(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv);             // NOLINT(readability-identifier-naming)

namespace tally::fuzz {

// False if `parse` throws an Error, which is the right answer to bad input. The driver shows its cause.
template <typename Parse>
bool accepts(const Parse& parse) {
  try {
    parse();
    return true;
  } catch (const Error& error) {
    explain("refused: {}", error.what());
    return false;
  }
}

// Aborts if a promise that a parser makes to its callers is broken.
void require(bool holds, std::string_view promise);

// For the parsers that take a path.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view contents = {});

  int descriptor() const { return file_.get(); }
  std::string path() const { return fmt::format("/proc/self/fd/{}", file_.get()); }

 private:
  Fd file_;
};

}  // namespace tally::fuzz
