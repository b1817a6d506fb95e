// What a check finds.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace tally::checks {

enum class Status { pass, skip, warn, fail };
enum class Verdict { pass, undetermined, fail };
// Each of the first three levels needs those before it. `software`, for Tally's own engines, needs no counter. A check
// at the last level only advises.
enum class Level { counting, overflow, rr, software, advice };
inline constexpr Level verdict_levels[] = {Level::counting, Level::overflow, Level::rr, Level::software};

std::string_view to_string(Status status);
std::string_view to_string(Verdict verdict);
std::string_view to_string(Level level);

// A count, a few words, or nothing.
using Figure = std::variant<std::monostate, uint64_t, std::string>;
std::string to_string(const Figure& figure);

struct Finding {
  Status status = Status::pass;
  std::string quirk;  // its id in the catalogue, for a warning or a failure
  std::string evidence;
  Figure expected;
  Figure observed;
  bool inconclusive = false;  // the hardware may be sound: something kept the check from finding out
  bool blocked = false;       // it was skipped because another check did not pass
  bool spares_rr = false;     // the fault is real, but rr works in spite of it

  // What was measured, if anything.
  std::string event;
  uint64_t events = 0;
  std::optional<uint64_t> interrupts;

  // The examination fills in the rest.
  std::string id;
  Level level = Level::advice;
  bool also_software = false;
  std::vector<int> cpus;  // empty if it concerns the whole host
  std::string cause;
  std::string remedy;
  std::string who;
  std::string kind;

  const std::string& reason() const { return cause.empty() ? evidence : cause; }
  Finding figures(Figure wanted, Figure seen) &&;
  Finding unsure() &&;
  Finding sparing_rr(bool spares = true) &&;
  Finding with_remedy(std::string text) &&;
  bool bears_on(Level verdict) const;
};

inline Finding pass(std::string evidence) { return {Status::pass, {}, std::move(evidence)}; }
inline Finding skip(std::string why) { return {Status::skip, {}, std::move(why)}; }
inline Finding blocked_by(std::string_view check) {
  return {
      .status = Status::skip, .evidence = "not run, since " + std::string(check) + " did not pass", .blocked = true};
}
inline Finding warn(std::string quirk, std::string evidence) {
  return {Status::warn, std::move(quirk), std::move(evidence)};
}
inline Finding fail(std::string quirk, std::string evidence) {
  return {Status::fail, std::move(quirk), std::move(evidence)};
}

// What one finding says about a level, and what several do together.
Verdict verdict_of(const Finding& finding, Level level);
Verdict verdict_of(const std::vector<Finding>& findings, Level level);
// The names of the verdicts that it keeps from passing.
std::vector<std::string> verdicts_blocked_by(const Finding& finding);

}  // namespace tally::checks
