#include "virt-checks/finding.h"

#include <algorithm>
#include <array>

#include "core/text.h"

namespace tally::checks {

std::string_view to_string(Status status) {
  return std::array{"pass", "skip", "warn", "fail"}.at(static_cast<size_t>(status));
}

std::string_view to_string(Verdict verdict) {
  return std::array{"pass", "undetermined", "fail"}.at(static_cast<size_t>(verdict));
}

std::string_view to_string(Level level) {
  return std::array{"counting", "overflow", "rr", "software", "advice"}.at(static_cast<size_t>(level));
}

std::string to_string(const Figure& figure) {
  if (const auto* count = std::get_if<uint64_t>(&figure)) return group_digits(*count);
  const auto* words = std::get_if<std::string>(&figure);
  return words != nullptr ? *words : "";
}

Finding Finding::figures(Figure wanted, Figure seen) && {
  expected = std::move(wanted);
  observed = std::move(seen);
  return std::move(*this);
}

Finding Finding::unsure() && {
  inconclusive = true;
  return std::move(*this);
}

Finding Finding::sparing_rr(bool spares) && {
  spares_rr = spares;
  return std::move(*this);
}

Finding Finding::with_remedy(std::string text) && {
  remedy = std::move(text);
  return std::move(*this);
}

bool Finding::bears_on(Level verdict) const {
  if (verdict == Level::software) return level == Level::software || also_software;
  return level <= verdict && (verdict != Level::rr || !spares_rr);
}

Verdict verdict_of(const Finding& finding, Level level) {
  if (!finding.bears_on(level)) return Verdict::pass;
  // A refusal leaves the counters in doubt, but rr and Tally would meet it too.
  if (finding.status == Status::fail && (!finding.inconclusive || level >= Level::rr)) return Verdict::fail;
  return finding.inconclusive ? Verdict::undetermined : Verdict::pass;
}

Verdict verdict_of(const std::vector<Finding>& findings, Level level) {
  Verdict verdict = Verdict::pass;
  for (const Finding& finding : findings) verdict = std::max(verdict, verdict_of(finding, level));
  return verdict;
}

std::vector<std::string> verdicts_blocked_by(const Finding& finding) {
  std::vector<std::string> names;
  for (const Level level : verdict_levels) {
    if (verdict_of(finding, level) != Verdict::pass) names.emplace_back(to_string(level));
  }
  return names;
}

}  // namespace tally::checks
