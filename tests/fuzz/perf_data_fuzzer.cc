// An input is a perf.data file. It is imported, and if that succeeds the trace must read back whole.
#include "core/trace/reader.h"
#include "pmu/perf_import/import.h"
#include "tests/fuzz/target.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tally;
  struct SampleCounter final : trace::Visitor {
    void samples(std::span<const trace::Sample> batch) override { count += batch.size(); }
    uint64_t count = 0;
  };

  const fuzz::MemoryFile input(as_text({data, size}));
  const fuzz::MemoryFile output;
  uint64_t written = 0;
  if (!fuzz::accepts([&] { written = pmu::perf_import::import_perf_data(input.path(), output.path()).samples; }))
    return 0;
  trace::Reader reader(output.path());
  SampleCounter counter;
  reader.read(counter);
  fuzz::require(reader.catalog().complete && counter.count == written, "the trace has all that was imported");
  explain("imported {} samples", written);
  return 0;
}
