#include <doctest/doctest.h>

#include <string>

#include "pmu/translate/architecture.h"
#include "pmu/translate/tools/call_tracker.h"

using namespace tally;
using namespace tally::pmu::translate;

namespace {

// Functions are named by letters, and costs by paths such as "mab". A path whose callers are unknown begins with '?'.
using Costs = std::map<std::string, uint64_t>;

struct Program {
  Functions functions = Functions('z' + 1);
  CallTracker::Context context{.functions = functions, .clocks = {0}};
  std::shared_ptr<SuspendedStacks> suspended = std::make_shared<SuspendedStacks>();
};

// A thread that spends one tick before each arrival.
class LoggedThread {
 public:
  LoggedThread(Program& program, char first) : tracker(program.context, program.suspended) {
    tracker.start(first, {&now_, 1});
  }

  void call(char function, uint64_t sp) { arrive(function, sp, true, BranchKind::call); }
  void enter(char function, uint64_t sp) { arrive(function, sp, true, BranchKind::jump); }
  void jump_into(char function, uint64_t sp) { arrive(function, sp, false, BranchKind::jump); }
  void return_to(char function, uint64_t sp) { arrive(function, sp, false, BranchKind::function_return); }
  void return_to_start(char function, uint64_t sp) { arrive(function, sp, true, BranchKind::function_return); }

  Costs costs() {
    tracker.advance({&++now_, 1});
    tracker.finish();
    CallTree& tree = tracker.tree();
    std::vector<std::string> names = {"", "?"};
    Costs all;
    for (CallTree::Path path = CallTree::first_path; path < tree.size(); ++path) {
      names.push_back(names[tree[path].parent] + static_cast<char>(tree[path].function));
      if (tree.costs(path)[0] != 0) all[names.back()] = tree.costs(path)[0];
    }
    return all;
  }

  CallTracker tracker;

 private:
  void arrive(char function, uint64_t sp, bool at_start, BranchKind branch) {
    const uint64_t origin = 1000;
    const uint64_t slot = origin - ++now_;
    const uint32_t packed = Arrival::pack(function, at_start, branch);
    std::vector<uint8_t> record(ArrivalLog::record_size(1, BranchKind::call) + sizeof slot);
    std::memcpy(record.data(), &sp, sizeof sp);
    std::memcpy(&record[ArrivalLog::packed_at], &packed, sizeof packed);
    std::memcpy(&record[ArrivalLog::clock_at(0)], &slot, sizeof slot);
    tracker.read({Bytes(record).first(ArrivalLog::record_size(1, branch)), {&origin, 1}});
  }

  uint64_t now_ = 0;
};

}  // namespace

TEST_CASE("a tail call nests under the function that jumped, and returns to that one's caller") {
  Program program;
  LoggedThread thread(program, 'm');
  thread.call('a', 0x9000);
  thread.enter('b', 0x9000);
  thread.return_to('m', 0x9008);
  CHECK(thread.costs() == Costs{{"m", 2}, {"ma", 1}, {"mab", 1}});
}

TEST_CASE("a stub is replaced by its target") {
  Program program;
  program.functions['p'].is_stub = true;
  LoggedThread thread(program, 'm');
  thread.call('p', 0x9000);
  thread.enter('b', 0x9000);
  CHECK(thread.costs() == Costs{{"m", 1}, {"mp", 1}, {"mb", 1}});
}

TEST_CASE("a long jump closes the frames below its stack pointer, however far that is") {
  for (const uint64_t frame : {0x100, 0x10000}) {
    Program program;
    LoggedThread thread(program, 'm');
    thread.call('a', 0x90000);
    thread.call('a', 0x90000 - frame);
    thread.call('b', 0x90000 - 2 * frame);
    thread.jump_into('a', 0x90008 - frame);
    CHECK(thread.costs() == Costs{{"m", 1}, {"ma", 2}, {"maa", 1}, {"maab", 1}});
  }
}

TEST_CASE("a stack that one thread suspends is resumed by another before the first is heard of again") {
  Program program;
  program.functions['s'].role = StackRole::switches;
  LoggedThread one(program, 'm');
  LoggedThread other(program, 't');
  one.call('s', 0x90000);
  one.enter('c', 0x20000);
  one.call('a', 0x1ff00);
  one.call('s', 0x1fe00);
  one.tracker.announce_switch();
  other.call('s', 0x70000);
  other.return_to('a', 0x1fe08);
  other.return_to('c', 0x1ff08);
  one.return_to('m', 0x90008);
  CHECK(one.costs() == Costs{{"m", 2}, {"ms", 1}, {"c", 1}, {"ca", 1}, {"cas", 1}});
  CHECK(other.costs() == Costs{{"t", 1}, {"ts", 1}, {"ca", 1}, {"c", 1}});
  CHECK(program.suspended->unfinished_functions() == std::set<uint32_t>{'t', 's'});
}

TEST_CASE("a goroutine keeps its callers if its stack is moved, and otherwise loses them") {
  for (const bool told : {true, false}) {
    Program program;
    program.functions['k'].role = StackRole::calls_scheduler;
    program.functions['g'].role = StackRole::resumes_goroutine;
    LoggedThread thread(program, 'm');
    thread.call('a', 0x1f00);
    thread.call('k', 0x1e00);
    thread.call('n', 0x90000);
    thread.call('g', 0x8ff00);
    const AddressRange old_stack{{0x1000}, {told ? 0x2000U : 0x1000U}};
    for (CallStack& stack : program.suspended->take_within(old_stack)) {
      stack.relocate(old_stack, {0x6000});
      program.suspended->add(std::move(stack));
    }
    thread.jump_into('a', 0x5e08);
    const Costs before{{"m", 1}, {"ma", 1}, {"mak", 1}, {"n", 1}, {"ng", 1}};
    Costs expected = before;
    ++expected[told ? "ma" : "?a"];
    CHECK(thread.costs() == expected);
    CHECK(program.context.endings.lost_a_stack == !told);
  }
}

TEST_CASE("a function that switches stacks is told from one that restores its own stack pointer") {
  using Code = std::vector<uint8_t>;
  // mov %rsp, (%rdi); mov (%rsi), %rsp; ret
  CHECK(switches_stack(Code{0x48, 0x89, 0x27, 0x48, 0x8b, 0x26, 0xc3}));
  // mov %rsp, %rax; mov %rdi, %rsp; ret
  CHECK(switches_stack(Code{0x48, 0x89, 0xe0, 0x48, 0x89, 0xfc, 0xc3}));
  // mov %rsp, %rbx; mov %rbx, %rsp; ret
  CHECK(!switches_stack(Code{0x48, 0x89, 0xe3, 0x48, 0x89, 0xdc, 0xc3}));
  // mov %rsp, %rbp; mov %rsp, %rax; lea -16(%rax), %rcx; mov %rcx, %rsp
  CHECK(!switches_stack(Code{0x48, 0x89, 0xe5, 0x48, 0x89, 0xe0, 0x48, 0x8d, 0x48, 0xf0, 0x48, 0x89, 0xcc}));
  // longjmp saves nothing: mov %r8, %rsp; jmp *%rdx
  CHECK(!switches_stack(Code{0x4c, 0x89, 0xc4, 0xff, 0xe2}));
}

TEST_CASE("a return to the start of a function, near the old stack pointer, stays on the same stack") {
  Program program;
  LoggedThread thread(program, 'm');
  thread.call('a', 0x9000);
  thread.call('d', 0x8f00);
  thread.return_to_start('n', 0x8f40);
  thread.return_to('m', 0x9008);
  CHECK(thread.costs() == Costs{{"m", 2}, {"ma", 1}, {"mad", 1}, {"man", 1}});
}

TEST_CASE("a return into generated code that no call expects stays in the frame that it replaces") {
  Program program;
  program.functions['j'].is_generated = true;
  LoggedThread thread(program, 'm');
  thread.call('i', 0x9000);
  thread.call('o', 0x8f00);
  thread.return_to('j', 0x8f08);
  thread.return_to('m', 0x9008);
  CHECK(thread.costs() == Costs{{"m", 2}, {"mi", 1}, {"mio", 1}, {"mij", 1}});
}
