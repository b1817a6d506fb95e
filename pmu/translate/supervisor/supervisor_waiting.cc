// What the supervisor does while the program runs on another CPU: it translates hints, and answers the questions of the
// thread that it last sent into a cache. layout.h has the words through which they talk.
#include <atomic>

#include "core/clock.h"
#include "pmu/translate/supervisor/supervisor.h"

namespace tally::pmu::translate {
namespace {

constexpr uint64_t longest_silence = 300'000;  // nanoseconds

}  // namespace

std::optional<process::Stop> Supervisor::work_until_stop() {
  GuestThread* const thread = last_entered_;
  if (thread == nullptr || !thread->space_) return tracer_.wait();
  if (thread->inside_ && thread->undrained_.empty() && !thread->mask_before_steps_ && listening_.should_spin()) {
    if (std::optional<process::Stop> stop = listen(*thread)) return stop;
  }
  while (thread->space_->take_hint(thread->entered_at_, thread->task_)) {
    if (std::optional<process::Stop> stop = tracer_.poll()) return stop;
  }
  return tracer_.wait();
}

std::optional<process::Stop> Supervisor::listen(GuestThread& thread) {
  const auto word = [&](uint64_t offset) { return std::atomic_ref(thread.area_->word(offset)); };
  word(TALLY_LISTENING) = 1;
  std::optional<process::Stop> stop;
  std::optional<Request> last_miss;
  unsigned answers = 0;
  for (uint64_t end = monotonic_now() + longest_silence; !stop && monotonic_now() < end; stop = tracer_.poll()) {
    if (word(TALLY_QUESTION) != 0) {
      const Address question{word(TALLY_QUESTION).exchange(0)};
      const Address place =
          question == runtime_range.begin ? answer_miss(thread, last_miss) : answer_stub(thread, question);
      if (!place) break;
      word(TALLY_ANSWER) = place.value;
      ++answers;
    } else if (!thread.space_->take_hint(thread.entered_at_, thread.task_)) {
      continue;
    }
    end = monotonic_now() + longest_silence;
  }
  word(TALLY_LISTENING) = 0;
  // A single answer may have come too late. That is the rule if the two share a CPU.
  listening_.note_spin(answers > 1);
  return stop;
}

Address Supervisor::answer_miss(GuestThread& thread, std::optional<Request>& last) {
  const auto [target, branch, need] = missed_by(thread);
  Unit* const unit = thread.space_->unit_for(target);
  if (unit == nullptr || !unit->has_room() || branch > BranchKind::function_return) return {};
  const Request request{unit->offset_of(target), branch, need, true};
  if (std::exchange(last, request) == request || unit->translate(request, thread.task_) == no_node) return {};
  return runtime_address(tally_runtime_search_again);
}

Address Supervisor::answer_stub(GuestThread& thread, Address arena) {
  Unit* const unit = thread.space_->unit_with_arena_at(arena);
  if (unit == nullptr) return {};
  const Position stub{unit, load<NodeId>(thread.area_->place(TALLY_TRAP_NODE))};
  if (stub.node >= unit->graph().size() || stub->kind != NodeKind::stub || !link_stub(thread, stub, true)) return {};
  return unit->arena().address_of(unit->graph()[stub->next].cache);
}

}  // namespace tally::pmu::translate
