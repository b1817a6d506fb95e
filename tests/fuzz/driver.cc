// Stands in for libFuzzer, so that any build can run a target on some files. It tells what the target made of each.
#include "core/files.h"
#include "tests/fuzz/target.h"

int main(int argc, char** argv) {
  LLVMFuzzerInitialize(&argc, &argv);
  tally::set_verbose(true);
  for (const char* path : std::span(argv + 1, argv + argc)) {
    const std::string text = tally::read_file(path);
    // With no spare room after it, AddressSanitizer sees a read past the end.
    const std::vector<uint8_t> input(text.begin(), text.end());
    LLVMFuzzerTestOneInput(input.data(), input.size());
  }
}
