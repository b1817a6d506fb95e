#include "cli/output/recording_text.h"

#include "cli/output/stat_output.h"
#include "core/escape.h"
#include "core/text.h"

namespace tally::cli {

std::string finish_and_describe(pmu::Recording& recording, const pmu::Job& job, const pmu::Measurement& measurement) {
  const trace::Summary summary = recording.finish(measurement);
  const trace::Writer& writer = recording.writer();
  const Palette palette = Palette::for_descriptor(STDERR_FILENO);
  std::vector<pmu::Count> counts;
  counts.reserve(summary.totals.size());
  for (const trace::EventTotal& total : summary.totals) {
    counts.push_back({total.total, total.quality, total.engine, total.lost, total.note});
  }
  const uint64_t samples = recording.recorder().samples();
  const std::string what = writer.header().content != trace::Content::samples
                               ? "an exact profile"
                               : fmt::format("{} sample{}", group_digits(samples), samples == 1 ? "" : "s");
  std::string text = fmt::format("\nWrote {} to {} ({} bytes):\n\n", what,
                                 palette(Style::bold, printable(writer.path())), group_digits(writer.bytes_written()));
  text += format_counts(job.events, counts, palette) + "\n";
  std::vector<std::string> notes = summary.notes;
  if (const uint64_t cut = recording.recorder().truncated_samples(); cut != 0) {
    notes.push_back(fmt::format("{} of the stacks ({:.1f}%) are cut short, and show under [truncated]",
                                group_digits(cut), 100.0 * static_cast<double>(cut) / static_cast<double>(samples)));
  }
  return text + format_notes(notes, palette) + how_to_see(writer.path());
}

std::string how_to_see(const std::string& path) {
  return fmt::format("See it with: tally report {}\n", printable(quote_shell(path)));
}

}  // namespace tally::cli
