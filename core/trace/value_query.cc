#include "core/trace/value_query.h"

#include <algorithm>

#include "core/text.h"

namespace tally::trace {

std::string QueryRemarks::gap() const {
  if (overflowed) return "the sum of the weights does not fit in 64 bits";
  if (undecided == 0) return {};
  return fmt::format("{} are left out because a value could not be read, as in an inlined copy of a function",
                     group_digits(undecided));
}

ValueQuery::ValueQuery(const std::optional<std::string>& where, const std::optional<std::string>& weight,
                       SlotSet offered) {
  if (where) where_.emplace("--where", *where, offered);
  if (weight) weight_.emplace("--weight", *weight, offered);
}

void ValueQuery::check_names(std::span<const Signature> signatures) const {
  if (where_) where_->check_names(signatures);
  if (weight_) weight_->check_names(signatures);
}

void ValueQuery::widen(Scope& scope, const Signature& signature) const {
  scope.where |= where_ && where_->applies_to(signature);
  scope.weight |= weight_ && weight_->applies_to(signature);
}

ValueQuery::Binding ValueQuery::bind(const Signature& signature) const {
  Binding binding;
  if (where_) binding.where = where_->bind(signature);
  if (weight_) binding.weight = weight_->bind(signature);
  for (const Expression::Binding* sources : {&binding.where, &binding.weight}) {
    for (const Expression::Source& source : *sources) binding.slots |= set_of(source.slot);
  }
  binding.slots &= signature.slots;
  return binding;
}

bool ValueQuery::rejects(Scope scope, const Binding& binding, const Values& values,
                         std::span<const std::string> strings) const {
  if (!scope.where) return false;
  const Outcome condition = where_->evaluate(binding.where, values, strings);
  return condition.state == Outcome::known && condition.number == 0;
}

std::optional<uint64_t> ValueQuery::weigh(Scope scope, const Binding& binding, const Values& values,
                                          std::span<const std::string> strings, uint64_t usual,
                                          QueryRemarks& remarks) const {
  if (scope.where) {
    const Outcome condition = where_->evaluate(binding.where, values, strings);
    if (condition.state == Outcome::unreadable) ++remarks.undecided;
    if (!condition.holds()) return std::nullopt;
  }
  if (!scope.weight) return usual;
  const Outcome weight = weight_->evaluate(binding.weight, values, strings);
  if (weight.state == Outcome::unreadable) {
    ++remarks.undecided;
    return std::nullopt;
  }
  if (weight.state == Outcome::known && weight.number >= 0) return weight.number;
  ++remarks.weightless;
  return 0;
}

uint64_t ValueQuery::add_up(uint64_t weight, uint64_t period, QueryRemarks& remarks) {
  const uint64_t room = UINT64_MAX - remarks.sum;
  if (__builtin_mul_overflow(weight, period, &weight) || weight > room) {
    remarks.overflowed = true;
    weight = room;
  }
  remarks.sum += weight;
  return weight;
}

std::vector<std::string> ValueQuery::notes(std::string_view event, Scope scope, const QueryRemarks& remarks) const {
  std::vector<std::string> all;
  if (where_) {
    all.push_back(scope.where ? fmt::format("{} has only those for which {}", event, where_->text())
                              : fmt::format("{} is not narrowed by --where, which names none of its values", event));
  }
  if (weight_) {
    all.push_back(scope.weight ? fmt::format("{} is the sum of {}", event, weight_->text())
                               : fmt::format("{} is not changed by --weight, which names none of its values", event));
  }
  if (remarks.weightless != 0) {
    all.push_back(fmt::format("{}: {} add nothing, since {} is negative or missing", event,
                              group_digits(remarks.weightless), weight_->text()));
  }
  return all;
}

}  // namespace tally::trace
