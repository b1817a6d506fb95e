#include "core/symbols/module.h"

#include <dlfcn.h>
#include <fcntl.h>

#include <random>

#include "core/error.h"
#include "core/files.h"
#include "core/symbols/unwind_table.h"
#include "tests/core/symbols/compiled_program.h"

using namespace tally;
using namespace tally::symbols;

namespace {

const std::string& program_image() {
  static const std::string image = [] {
    const ScratchDirectory scratch;
    return read_file(test::compile(scratch, "gcc -O2 -g -Wl,-z,noseparate-code", "frames.c"));
  }();
  return image;
}

// Returns how many answers it got.
size_t ask_everything(Module& module) {
  size_t answers = module.imports().size() + module.find_functions("leaf").size() + module.find_inlined("leaf").size() +
                   module.find_line("frames.c", 14).size() + module.source_files().size();
  for (const Symbol& symbol : module.symbols()) {
    for (const Vaddr address : {symbol.address, symbol.address + symbol.size / 2}) {
      REQUIRE(!module.frames_at(address).back().function.empty());
      module.unwind_table().rule_at(address);
      ++answers;
    }
  }
  return answers;
}

}  // namespace

TEST_CASE("an open module outlives its file being overwritten and deleted") {
  const ScratchDirectory scratch;
  const std::string path = scratch.file("program");
  write_file(path, program_image());
  const auto module = Module::open(path);
  write_all(open_file(path, O_WRONLY | O_TRUNC).get(), "rebuilt", path);
  ::unlink(path.c_str());

  const std::vector<Symbol> found = module->find_functions("leaf");
  REQUIRE(found.size() == 1);
  CHECK(module->frames_at(found[0].address).back().file.ends_with("/frames.c"));
}

TEST_CASE("libc's names are those that programs call, at the addresses that the loader gives") {
  void* libc = ::dlopen("libc.so.6", RTLD_LAZY);
  Dl_info loaded{};
  REQUIRE(::dladdr(::dlsym(libc, "malloc"), &loaded) != 0);
  const auto module = Module::open(loaded.dli_fname);
  for (const std::string name : {"malloc", "free", "printf", "qsort"}) {
    const Vaddr address = static_cast<char*>(::dlsym(libc, name.c_str())) - static_cast<char*>(loaded.dli_fbase);
    CHECK(module->frames_at(address).back().function == name);
    CHECK(module->find_functions(name).back().address == address);
  }
  CHECK(module->find_functions("strlen").front().kind == SymbolKind::ifunc);
}

TEST_CASE("the vDSO has names") {
  const auto vdso = open_own_vdso();
  REQUIRE(vdso != nullptr);
  const bool is_arm = host_architecture == Architecture::aarch64;
  CHECK(vdso->find_functions(is_arm ? "__kernel_clock_gettime" : "__vdso_clock_gettime").size() == 1);
}

TEST_CASE("a damaged file is refused when it is opened, or else answers without throwing") {
  const std::string& image = program_image();
  std::mt19937 random(7);
  int useful = 0;
  for (int round = 0; round < 600; ++round) {
    std::vector<uint8_t> damaged(image.begin(), image.end());
    for (auto count = 1 + random() % 30; count > 0; --count) {
      damaged[random() % damaged.size()] = static_cast<uint8_t>(random() % 3 == 0 ? 0xff : random());
    }
    if (round % 10 == 0) damaged.resize(random() % damaged.size());
    std::unique_ptr<Module> module;
    try {
      module = Module::from_bytes(std::move(damaged), "damaged");
    } catch (const Error&) {
      continue;
    }
    if (ask_everything(*module) > 20) ++useful;
  }
  CHECK(useful > 400);
}
