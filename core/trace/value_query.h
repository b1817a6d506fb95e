// --where and --weight, which mean the same while a program runs and when its trace is read.
#pragma once

#include <optional>

#include "core/trace/expression.h"

namespace tally::trace {

// What happened to the occurrences of one event that were not simply kept or dropped.
struct QueryRemarks {
  uint64_t undecided = 0;   // a value that the query needs could not be read, so they were left out
  uint64_t weightless = 0;  // the weight was negative or did not exist
  uint64_t sum = 0;         // of the weights so far
  bool overflowed = false;

  // Why the event's total is incomplete; empty if it is not.
  std::string gap() const;
};

class ValueQuery {
 public:
  // For the values of one signature.
  struct Binding {
    Expression::Binding where;
    Expression::Binding weight;
    SlotSet slots = 0;  // those that the two read
  };
  // Which of the two apply to an event. One that names none of the event's values leaves it alone.
  struct Scope {
    bool where = false;
    bool weight = false;

    bool any() const { return where || weight; }
  };

  // Throws on bad syntax. `offered` is for that message.
  ValueQuery(const std::optional<std::string>& where, const std::optional<std::string>& weight, SlotSet offered);

  bool empty() const { return !where_ && !weight_; }
  // Throws unless each name is that of a value that one of these has.
  void check_names(std::span<const Signature> signatures) const;
  // Adds whatever applies to this signature of an event.
  void widen(Scope& scope, const Signature& signature) const;
  Binding bind(const Signature& signature) const;

  // Whether --where is false, whatever the values that are unreadable may be.
  bool rejects(Scope scope, const Binding& binding, const Values& values, std::span<const std::string> strings) const;
  // Nothing if the occurrence is left out. Otherwise its weight, which is `usual` if --weight does not apply.
  std::optional<uint64_t> weigh(Scope scope, const Binding& binding, const Values& values,
                                std::span<const std::string> strings, uint64_t usual, QueryRemarks& remarks) const;
  // `weight` x `period`, or less if the event's total would not fit in 64 bits.
  static uint64_t add_up(uint64_t weight, uint64_t period, QueryRemarks& remarks);

  // What a reader of the event's total must know.
  std::vector<std::string> notes(std::string_view event, Scope scope, const QueryRemarks& remarks) const;

 private:
  std::optional<Expression> where_;
  std::optional<Expression> weight_;
};

}  // namespace tally::trace
