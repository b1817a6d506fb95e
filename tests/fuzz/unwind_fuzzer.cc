// Unwind tables: .eh_frame with its index, .debug_frame and Go's, and the DWARF expressions in them.
//
// An input that starts as an ELF file does is opened as a module, and stacks are unwound from places in its functions.
// Any other is run both as a DWARF expression and as a call frame program.
#include "core/symbols/module.h"
#include "core/symbols/unwind.h"
#include "core/symbols/unwind/call_frames.h"
#include "core/symbols/unwind/expression.h"
#include "tests/fuzz/target.h"

namespace tally::fuzz {
namespace {

using namespace symbols;

constexpr AddressRange stack{{0x7000'0000}, {0x7000'1000}};

// Its stack is full of frame records: a pointer to the next record, and then one of `places`.
class MadeUpProcess final : public UnwindSource {
 public:
  MadeUpProcess(Module& module, std::span<const Vaddr> places) : module_(module), places_(places) {}

  std::optional<uint64_t> read_word(Address address) override {
    if (!stack.contains(address)) return std::nullopt;
    return address.value % 16 == 0 ? address.value + 32 : places_[address.value / 16 % places_.size()];
  }
  std::optional<LoadedModule> code_at(Address address) override {
    return module_.offset_of_address(address.value) ? std::optional(LoadedModule{&module_}) : std::nullopt;
  }

 private:
  Module& module_;
  std::span<const Vaddr> places_;
};

std::vector<Vaddr> places_in(Module& module) {
  constexpr size_t most_places = 64;
  std::vector<Vaddr> places = {module.entry_point()};
  for (const Symbol& symbol : module.symbols()) {
    if (!symbol.is_code() || places.size() >= most_places) continue;
    for (const uint64_t offset : {uint64_t{0}, uint64_t{4}, symbol.size / 2, symbol.size - 1})
      places.push_back(symbol.address + offset);
  }
  return places;
}

// Once a module is open, damage gives notes, and so even an Error is a fault here.
void unwind_from_each_place(Module& module) {
  constexpr size_t depth_limit = 8;
  const std::vector<Vaddr> places = places_in(module);
  MadeUpProcess process(module, places);
  std::vector<StackFrame> frames;
  size_t deepest = 0;
  for (const Vaddr place : places) {
    DwarfRegisters registers;
    registers.fill(stack.begin.value + 64);
    registers[roles_of(module.architecture()).pc] = place;
    unwind(registers, process, frames, depth_limit, module.architecture());
    require(!frames.empty() && frames.size() <= depth_limit && frames[0].pc.value == place,
            "a stack starts at the pc, and keeps to the limit");
    deepest = std::max(deepest, frames.size());
    // This reads Go's tables of lines, and bounds stripped code by its unwind entry.
    require(!module.frames_at(place).empty(), "each address has a frame");
  }
  for (const std::string& note : module.notes()) explain("note: {}", note);
  explain("unwound up to {} frames", deepest);
}

// Register N holds N, and each word of the first page holds its address.
struct MadeUpInputs final : ExpressionInputs {
  std::optional<uint64_t> register_value(uint64_t number) override {
    return number < tracked_registers ? std::optional(number) : std::nullopt;
  }
  std::optional<uint64_t> memory_word(uint64_t address) override {
    return address < 4096 ? std::optional(address) : std::nullopt;
  }
};

void run_as_programs(Bytes code) {
  MadeUpInputs inputs;
  if (const auto value = evaluate_expression(code, inputs)) explain("the expression gives {}", *value);
  const FrameEntry entry{.end = UINT64_MAX, .data_alignment = -8, .return_column = 16, .instructions = code};
  accepts([&] { compile_rule(entry, UINT32_MAX); });
}

}  // namespace
}  // namespace tally::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tally;
  std::unique_ptr<symbols::Module> module;
  if (!as_text({data, size}).starts_with(ELFMAG)) {
    fuzz::run_as_programs({data, size});
  } else if (fuzz::accepts([&] { module = symbols::Module::from_bytes({data, data + size}, "input"); })) {
    fuzz::unwind_from_each_place(*module);
  }
  return 0;
}
