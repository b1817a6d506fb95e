#include "cli/options/value_options.h"

#include "core/error.h"
#include "pmu/values/sites.h"

namespace tally::cli {

void declare_value_query(Options& options, std::optional<std::string>& where, std::optional<std::string>& weight) {
  options.add("--where", "EXPR", "Keep only the events whose values make this true, as 'arg1 == 7 && ret < 0'",
              [&where](const std::string& text) {
                if (where) throw Error("--where is given twice", "join the conditions with && or ||");
                where = text;
              });
  options.add("--weight", "VALUE", "Sum this value of each event, such as arg1, in place of 1",
              [&weight](const std::string& text) {
                if (weight) throw Error("--weight is given twice", "sum one value at a time");
                weight = text;
              });
}

void ValueOptions::declare(Options& options) {
  options.flag("--values", settings_.keep, "Keep arguments, results and written values, which may hold secrets");
  declare_query(options);
}

void ValueOptions::apply(pmu::Job& job, bool is_replay) const {
  job.values = settings_;
  job.values.is_replay = is_replay;
  pmu::values::make_query(job);
}

}  // namespace tally::cli
