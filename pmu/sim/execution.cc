#include "pmu/sim/execution.h"

#include <elf.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>

#include "core/error.h"
#include "core/files.h"
#include "core/mapping.h"
#include "core/text.h"
#include "pmu/step/stepper.h"

namespace tally::pmu::sim {
namespace {

using counters::Arguments;
using counters::Program;

// The file is one segment: headers, arguments, code, and then untouched pages.
struct ProbeFileHeader {
  Elf64_Ehdr file;
  Elf64_Phdr segment;
  Arguments arguments;
};
constexpr uint64_t load_address = 0x400000;
constexpr uint64_t code_offset = 0x1000;
constexpr uint64_t pages_offset = 0x10000;
static_assert(sizeof(ProbeFileHeader) <= code_offset);

std::string wrap_in_elf(const Program& program) {
  const uint64_t size = code_offset + program.image.size();
  const uint64_t pages = program.needs_pages ? program.rounds * page_size() : 0;
  ProbeFileHeader header{};
  header.file = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                 .e_type = ET_EXEC,
#if defined(__x86_64__)
                 .e_machine = EM_X86_64,
#else
                 .e_machine = EM_AARCH64,
#endif
                 .e_version = EV_CURRENT,
                 .e_entry = load_address + code_offset + program.entry,
                 .e_phoff = offsetof(ProbeFileHeader, segment),
                 .e_ehsize = sizeof header.file,
                 .e_phentsize = sizeof header.segment,
                 .e_phnum = 1};
  header.segment = {PT_LOAD, PF_R | PF_W | PF_X,   0,           load_address, load_address,
                    size,    pages_offset + pages, pages_offset};
  header.arguments = {.rounds = program.rounds,
                      .start = {SYS_getpid},
                      .stop = {SYS_exit},
                      .pages = load_address + pages_offset,
                      .page_size = page_size()};
  std::string file(reinterpret_cast<const char*>(&header), sizeof header);
  file.resize(code_offset);
  return file.append(as_text(program.image));
}

std::optional<Occasion> occasion_of_call(long number) {
  if (number == SYS_rt_sigreturn) return Occasion::signal;
  if (number == SYS_nanosleep) return Occasion::sleep;
  if (number == SYS_sched_setaffinity) return Occasion::migration;
  return std::nullopt;
}

std::optional<Occasion> occasion_of_code(std::string_view code) {
#if defined(__x86_64__)
  if (code.starts_with("\xf0")) return Occasion::locked_instruction;
  if (code.starts_with("\xf3\xaa") || code.starts_with("\xf3\xa4")) return Occasion::rep_instruction;
  if (code.starts_with("\x0f\xa2")) return Occasion::cpuid_instruction;
  if (code.starts_with("\x66\x0f")) return Occasion::vector_instruction;
  if (code.starts_with("\xd9")) return Occasion::x87_instruction;
#else
  uint32_t word = 0;
  std::memcpy(&word, code.data(), sizeof word);
  if ((word & 0x3f200c00) == 0x38200000) return Occasion::locked_instruction;  // the atomic memory operations
#endif
  return std::nullopt;
}

uint64_t minor_faults(Pid pid) {
  constexpr size_t field_after_name = 7;
  const std::string status = read_file(fmt::format("/proc/{}/stat", pid));
  return parse_unsigned(split_words(std::string_view(status).substr(status.rfind(')') + 1)).at(field_after_name))
      .value_or(0);
}

// Collects the instructions that follow the `start` call.
class BodyWatcher final : public Observer {
 public:
  explicit BodyWatcher(const Program& program) : program_(program), rounds_left_(program.rounds) {}

  Interest interest() const override { return {.syscalls = {SYS_getpid}}; }
  void program_loaded(Thread& thread) override {
    thread.task().change_registers().set_syscall_argument(0, load_address + offsetof(ProbeFileHeader, arguments));
  }
  void syscall_entered(Thread& /*thread*/, long number) override { call_ = number; }

  void retired(Thread& thread, const SoftwareCounts& counts) {
    const std::optional<long> call = std::exchange(call_, std::nullopt);
    Retirement next{.activity = {counts}, .rounds_left = thread.registers().dwarf_register(counters::rounds_register)};
    next.activity.counts.subtract(std::exchange(counts_, counts));
    if (!started_) {
      started_ = call == SYS_getpid;
      if (started_) faults_ = minor_faults(thread.task().pid());
      return;
    }
    const Address address = call ? thread.registers().pc() : thread.previous_instruction().value();
    next.offset = address.value - load_address - code_offset;
    next.activity[Occasion::system_call] = call ? 1 : 0;
    const std::string_view code = as_text(program_.image).substr(next.offset);
    if (const auto occasion = call ? occasion_of_call(*call) : occasion_of_code(code)) next.activity[*occasion] = 1;
    // A round's faults are put down to the instruction that counts it.
    if (std::exchange(rounds_left_, next.rounds_left) != next.rounds_left) {
      const uint64_t faults = minor_faults(thread.task().pid());
      next.activity[Occasion::page_fault] = faults - std::exchange(faults_, faults);
    }
    body.push_back(next);
  }

  std::vector<Retirement> body;

 private:
  const Program& program_;
  std::optional<long> call_;
  bool started_ = false;
  SoftwareCounts counts_;
  uint64_t rounds_left_;
  uint64_t faults_ = 0;
};

Round round_of(std::span<const Retirement> instructions) {
  Round round{{instructions.begin(), instructions.end()}};
  for (const Retirement& each : instructions) round.total.add(each.activity);
  return round;
}

Execution fold_rounds(std::span<const Retirement> body) {
  const auto same = [](const Retirement& a, const Retirement& b) {
    return a.offset == b.offset && a.activity.counts == b.activity.counts;
  };
  const size_t length = std::ranges::find(body.subspan(1), body[0].offset, &Retirement::offset) - body.begin();
  if (2 * length >= body.size() || !std::ranges::equal(body.first(length), body.subspan(length, length), same)) {
    throw Error("cannot simulate a program whose rounds differ");
  }
  return {round_of(body.subspan(length, length)), round_of(body.subspan(2 * length))};
}

}  // namespace

void Activity::add(const Activity& other) {
  counts.add(other.counts);
  for (size_t i = 0; i < occasions.size(); ++i) occasions[i] += other.occasions[i];
}

std::vector<Retirement> step_through(const Program& program) {
  const Fd file(check_os(::memfd_create("probe", MFD_CLOEXEC), "make a file in memory for the simulator"));
  write_all(file.get(), wrap_in_elf(program), "a probe");
  if (!path_exists("/proc/self")) throw Error("the simulator needs /proc", "mount it");

  BodyWatcher watcher(program);
  step::Stepper stepper([&](Thread& thread, const SoftwareCounts& counts) { watcher.retired(thread, counts); });
  const int status = stepper.run({.command = {.arguments = {fmt::format("/proc/self/fd/{}", file.get())}}}, watcher);
  if (status != 0 || watcher.body.empty()) throw Error(fmt::format("a simulated probe ended with status {}", status));
  return std::move(watcher.body);
}

const Execution& execution_of(const Program& program) {
  static std::map<const uint8_t*, Execution> known;
  const uint8_t* key = &program.image[program.entry];
  if (!known.contains(key)) {
    Program sample = program;
    sample.rounds = 3;
    known.emplace(key, fold_rounds(step_through(sample)));
  }
  return known.at(key);
}

}  // namespace tally::pmu::sim
