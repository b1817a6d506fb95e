// A flame graph as plain SVG, with no script, so that it shows wherever an image does.
#include <algorithm>

#include "core/escape.h"
#include "report/export/exports.h"
#include "report/text/text_report.h"

namespace tally::report {
namespace {

constexpr double graph_width = 1180;
constexpr int margin = 10;
constexpr int row_height = 17;
constexpr double character_width = 7.25;  // of a monospace font at 12px
constexpr double narrowest_box = 0.1;

// The same name has the same colour in every graph.
std::string box_colour(const Label& label) {
  if (!label.is_code()) return "#c8ccd2";
  uint32_t hash = 0;
  for (const char c : label.name) hash = hash * 31 + static_cast<uint8_t>(c);
  const uint32_t shade = hash % 90;
  if (label.marks.kernel) return fmt::format("#{:02x}{:02x}f0", 110 + shade / 2, 160 + shade / 2);
  return fmt::format("#f5{:02x}{:02x}", 130 + shade, 70 + hash / 90 % 40);
}

std::string caption(std::string_view name, double width) {
  const auto room = static_cast<size_t>(std::max(0.0, (width - 6) / character_width));
  if (room < 3) return "";
  std::string text = printable(name);
  if (text.size() <= room) return text;
  size_t end = room - 1;
  while ((text[end] & 0xc0) == 0x80) --end;
  return text.substr(0, end) + "…";
}

void write_box(Output& out, const CallTree& tree, NodeId node, double x, int y, double width) {
  const EventInfo& event = tree.profile().events[0];
  const Figure& figure = tree.total(node)[0];
  const std::string error =
      event.sampled && node != root_node ? fmt::format(" ±{:.2f}", sampling_error(figure, tree.whole()[0])) : "";
  const std::string title = fmt::format("{} ({}, {}{})", tree.label(node).name, format_amount(figure.value, event.unit),
                                        format_percent(figure.value, tree.whole()[0].value), error);
  out.print(R"(<g><title>{}</title><rect x="{:.2f}" y="{}" width="{:.2f}" height="{}" rx="2" fill="{}"/>)",
            escape_markup(title), x, y, width, row_height - 1, box_colour(tree.label(node)));
  const std::string text = caption(tree.label(node).name, width);
  if (!text.empty()) out.print(R"(<text x="{:.2f}" y="{}">{}</text>)", x + 3, y + 12, escape_markup(text));
  out << "</g>\n";
}

}  // namespace

void write_flame_graph(Output& out, const CallTree& tree, bool hanging) {
  const auto width_of = [&](NodeId node) {
    return graph_width * percent(tree.total(node)[0].value, tree.whole()[0].value) / 100;
  };
  uint32_t deepest = 0;
  for (NodeId node = 0; node < tree.size(); ++node) {
    if (width_of(node) >= narrowest_box) deepest = std::max(deepest, tree.depth(node));
  }
  std::vector<std::string> heading = {format_command(tree.profile().catalog->header),
                                      describe_event(tree.profile().events[0])};
  for (const std::string& warning : warnings_for(tree.profile())) heading.push_back("warning: " + warning);
  const int top = 2 * margin + static_cast<int>(heading.size()) * row_height;
  const int height = top + static_cast<int>(deepest + 1) * row_height + margin;

  out.print(R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
            R"(font-family="monospace" font-size="12">)"
            "\n<style>g:hover rect {{ stroke: #000 }}</style>\n"
            R"(<rect width="100%" height="100%" fill="#fff"/>)"
            "\n",
            graph_width + 2 * margin, height);
  for (size_t i = 0; i < heading.size(); ++i) {
    out.print("<text x=\"{}\" y=\"{}\" font-weight=\"{}\">{}</text>\n", margin, margin + 12 + i * row_height,
              i == 0 ? "bold" : "normal", escape_markup(caption(heading[i], graph_width)));
  }
  std::vector<double> next_x(deepest + 2, margin);  // for each depth
  for (NodeId node = 0; node < tree.size();) {
    const double width = width_of(node);
    if (width < narrowest_box) {
      node = tree.end(node);
      continue;
    }
    const uint32_t depth = tree.depth(node);
    write_box(out, tree, node, next_x[depth], top + static_cast<int>(hanging ? depth : deepest - depth) * row_height,
              width);
    next_x[depth + 1] = next_x[depth];
    next_x[depth] += width;
    ++node;
  }
  out << "</svg>\n";
}

}  // namespace tally::report
