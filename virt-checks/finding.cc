#include "virt-checks/finding.h"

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
  return std::array{"counting", "overflow", "rr", "advice"}.at(static_cast<size_t>(level));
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

Verdict verdict_of(const std::vector<Finding>& findings, Level level) {
  Verdict verdict = Verdict::pass;
  for (const Finding& finding : findings) {
    if (finding.level > level) continue;
    // A refusal leaves the counters in doubt, but rr would meet it too.
    if (finding.status == Status::fail && (!finding.inconclusive || level == Level::rr)) return Verdict::fail;
    if (finding.inconclusive) verdict = Verdict::undetermined;
  }
  return verdict;
}

}  // namespace tally::checks
