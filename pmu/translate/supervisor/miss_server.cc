#include "pmu/translate/supervisor/miss_server.h"

#include <atomic>

#include "core/clock.h"

namespace tally::pmu::translate {

std::optional<process::Stop> MissServer::work_until_stop() {
  GuestThread* const thread = dispatcher_.last_entered();
  if (thread == nullptr || !thread->has_space()) return tracer_.wait();
  if (thread->is_inside() && !cache_.must_come_out(*thread) && !signals_.is_stepping(*thread) &&
      listening_.should_spin()) {
    if (std::optional<process::Stop> stop = listen(*thread)) return stop;
  }
  while (take_one_hint(*thread)) {
    if (std::optional<process::Stop> stop = tracer_.poll()) return stop;
  }
  return tracer_.wait();
}

bool MissServer::take_one_hint(GuestThread& thread) {
  Unit* const unit = thread.space().unit_with_hints(dispatcher_.last_resumed(thread).at);
  if (unit != nullptr) take_hint(*unit, reader_of(thread));
  return unit != nullptr;
}

std::optional<process::Stop> MissServer::listen(GuestThread& thread) {
  constexpr uint64_t longest_silence = 300'000;  // nanoseconds
  const auto word = [&](uint64_t offset) { return std::atomic_ref(thread.area().word(offset)); };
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
    } else if (!take_one_hint(thread)) {
      continue;
    }
    end = monotonic_now() + longest_silence;
  }
  word(TALLY_LISTENING) = 0;
  // If the two share a CPU, the one answer comes only after the thread has given up. So that is no sign that it pays.
  listening_.note_spin(answers > 1);
  return stop;
}

// The program can write to its thread area, so nothing that is read from there is trusted. If the thread asks for the
// same again, the search has not found what was made for it, and it must stop.
Address MissServer::answer_miss(GuestThread& thread, std::optional<Request>& last) {
  const auto [target, branch, need] = Miss(thread.area());
  Unit* const unit = thread.space().unit_for(target);
  if (unit == nullptr || !unit->has_room() || branch > BranchKind::function_return) return {};
  const Request request{unit->offset_of(target), branch, need, true};
  if (std::exchange(last, request) == request || translate(*unit, request, reader_of(thread)) == no_node) return {};
  return runtime_address(tally_runtime_search_again);
}

Address MissServer::answer_stub(GuestThread& thread, Address arena) {
  Unit* const unit = thread.space().unit_with_arena_at(arena);
  if (unit == nullptr) return {};
  const Position stub{unit, thread.area().trapped_node()};
  if (stub.node >= unit->graph().size() || !stub.is_in(NodeKind::stub) || !traps_.link_stub(thread, stub, true))
    return {};
  return unit->arena().address_of(unit->graph()[stub->replacement()].cache);
}

}  // namespace tally::pmu::translate
