// What users type. An input that starts with '?' is an expression for --where, and any other is a list for -e.
#include "core/symbols/names.h"
#include "core/trace/expression.h"
#include "pmu/probes/subject.h"
#include "tests/events/hosts.h"
#include "tests/fuzz/target.h"

namespace tally::fuzz {
namespace {

void evaluate(const std::string& text) {
  using namespace trace;
  const Signature signature{.slots = call_slots,
                            .is_declared = true,
                            .fields = {{Slot::arg1, Form::path, "path", "const char *"},
                                       {Slot::arg2, Form::signed_integer, "size", "long"},
                                       {Slot::none, Form::float64, "scale", "double"}}};
  // Some values are at the edges of arithmetic, one is unreadable, and one is absent.
  Values values{.unreadable = set_of(Slot::arg5), .texts = {StringId{1}}};
  values.set(Slot::arg1, 1);
  values.set(Slot::arg2, 7);
  values.set(Slot::arg3, INT64_MIN);
  values.set(Slot::arg4, INT64_MAX);
  values.set(Slot::ret, -1);
  const std::vector<std::string> strings = {"", "/etc"};

  const Expression expression("--where", text, signature.slots);
  const Outcome outcome = expression.evaluate(expression.bind(signature), values, strings);
  if (outcome.state == Outcome::known) explain("the expression gives {}", outcome.number);
  expression.check_names({&signature, 1});
}

void resolve(const std::string& list) {
  // A hybrid CPU with PMUs of every kind. It is described in a file, so that an input does the same on any machine.
  static events::DescribedHost host("alder_lake");
  for (const events::Event& event : host.resolve(list)) {
    explain("{} is {}", event.name, describe_encodings(event));
    if (!event.program) continue;
    const pmu::probes::Subject subject = pmu::probes::parse_subject(event, 0);
    subject.names_module("/usr/lib/libc.so.6");
    if (subject.name.empty()) continue;
    const symbols::NamePattern pattern(subject.name);
    pattern.matches_symbol("_ZN6shapes5scaleIdEET_S1_");
    pattern.matches_demangled(subject.name);
  }
}

}  // namespace
}  // namespace tally::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tally;
  const std::string text(as_text({data, size}));
  fuzz::accepts([&] { text.starts_with('?') ? fuzz::evaluate(text.substr(1)) : fuzz::resolve(text); });
  return 0;
}
