#include <fmt/core.h>

#include <algorithm>

#include "core/escape.h"
#include "virt-checks/output/page.h"

namespace tally::checks {
namespace {

constexpr std::string_view page_style = R"(
:root { color-scheme: light dark; --rule: #8884; --good: #1a7f37; --doubt: #9a6700; --bad: #cf222e; --bar: #4078c0; }
@media (prefers-color-scheme: dark) { :root { --good: #56d364; --doubt: #e3b341; --bad: #ff7b72; --bar: #6ca4f8; } }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.3rem; }
h2 { font-size: 1.1rem; margin: 1.8rem 0 .4rem; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; }
th, td { padding: .2rem 1.2rem .2rem 0; text-align: left; vertical-align: top; border-bottom: 1px solid var(--rule); }
td:first-child { white-space: nowrap; }
.number { text-align: right; font-variant-numeric: tabular-nums; }
.pass { color: var(--good); }
.warn, .undetermined { color: var(--doubt); font-weight: 600; }
.fail { color: var(--bad); font-weight: 600; }
.skip { opacity: .65; }
.alarm { border: 2px solid var(--doubt); padding: .5rem .8rem; font-weight: 600; }
svg { max-width: 100%; height: auto; }
svg text { fill: currentColor; font-size: 13px; }
rect { fill: var(--bar); }
rect.bad { fill: var(--bad); }
)";

struct HtmlSetter {
  static std::string row(const std::vector<std::string>& cells, std::string_view tag, size_t first_number) {
    std::string html = "<tr>";
    for (size_t i = 0; i < cells.size(); ++i) {
      const std::string_view outcome = outcome_in(cells[i]);
      const std::string style(!outcome.empty() ? outcome : i >= first_number ? "number" : "");
      html += fmt::format("<{0}{1}>{2}</{0}>", tag, style.empty() ? "" : " class=\"" + style + "\"",
                          escape_markup(cells[i]));
    }
    return html + "</tr>\n";
  }

  std::string operator()(const Page::Heading& heading) const {
    return "<h2>" + escape_markup(heading.text) + "</h2>\n";
  }

  std::string operator()(const Page::Paragraph& paragraph) const {
    return fmt::format("<p{}>{}</p>\n", paragraph.alarm ? " class=\"alarm\"" : "", escape_markup(paragraph.text));
  }

  std::string operator()(const Page::Table& table) const {
    std::string html = "<div class=\"scroll\"><table>\n";
    if (!table.headings.empty()) html += row(table.headings, "th", table.first_number);
    for (const auto& cells : table.rows) html += row(cells, "td", table.first_number);
    return html + "</table></div>\n";
  }

  std::string operator()(const Page::Plot& plot) const {
    constexpr double left = 150, longest_bar = 480;
    constexpr size_t pitch = 22;
    double longest = 0;
    for (const Page::Plot::Bar& bar : plot.bars) longest = std::max(longest, bar.length);
    std::string html = (*this)(Page::Heading{plot.caption});
    html += fmt::format(R"(<svg role="img" aria-label="{0}" width="800" height="{1}" viewBox="0 0 800 {1}">)",
                        escape_markup(plot.caption), pitch * plot.bars.size());
    for (size_t i = 0; i < plot.bars.size(); ++i) {
      const Page::Plot::Bar& bar = plot.bars[i];
      const double width = bar.length == 0 ? 0 : std::max(1.0, bar.length / longest * longest_bar);
      html += fmt::format(
          "\n"
          R"(<text x="{0}" y="{1}" text-anchor="end">{2}</text>)"
          R"(<rect x="{3}" y="{4}" width="{5:.1f}" height="16"{6}/><text x="{7:.1f}" y="{1}">{8}</text>)",
          left - 8, pitch * i + 15, escape_markup(bar.label), left, pitch * i + 3, width,
          bar.bad ? " class=\"bad\"" : "", left + width + 6, escape_markup(bar.value));
    }
    return html + "\n</svg>\n";
  }
};

}  // namespace

std::string set_as_html(const Page& page) {
  std::string html = fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8"/>
<meta name="viewport" content="width=device-width, initial-scale=1"/>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'"/>
<title>{0}</title>
<style>{1}</style>
</head>
<body>
<h1>{0}</h1>
)",
                                 escape_markup(page.title), page_style);
  for (const auto& block : page.blocks) html += std::visit(HtmlSetter{}, block);
  return html + "</body>\n</html>\n";
}

}  // namespace tally::checks
