#include "report/annotate/arrows.h"

#include <algorithm>

namespace tally::annotate {
namespace {

constexpr size_t lane_limit = 8;

}  // namespace

Arrows::Arrows(std::span<const ListedInstruction> instructions) {
  const auto address_of = [](const ListedInstruction& listed) { return listed.code.address; };
  std::vector<Arrow> arrows;
  for (size_t i = 0; i < instructions.size(); ++i) {
    const Instruction& code = instructions[i].code;
    if (!code.target || code.flow == Flow::call) continue;
    const auto found = std::ranges::lower_bound(instructions, *code.target, {}, address_of);
    if (found == instructions.end() || found->code.address != *code.target) continue;
    const size_t target = found - instructions.begin();
    arrows.push_back({std::min(i, target), std::max(i, target), target});
  }
  std::ranges::stable_sort(arrows, {}, [](const Arrow& arrow) { return arrow.bottom - arrow.top; });
  for (const Arrow& arrow : arrows) {
    for (size_t lane = 0; lane < lane_limit; ++lane) {
      if (lane == lanes_.size()) lanes_.emplace_back();
      const auto next = std::ranges::lower_bound(lanes_[lane], arrow.top, {}, &Arrow::bottom);
      if (next != lanes_[lane].end() && next->top <= arrow.bottom) continue;
      lanes_[lane].insert(next, arrow);
      break;
    }
  }
}

const Arrows::Arrow* Arrows::arrow_at(size_t lane, size_t instruction) const {
  const auto found = std::ranges::lower_bound(lanes_[lane], instruction, {}, &Arrow::bottom);
  return found != lanes_[lane].end() && found->top <= instruction ? &*found : nullptr;
}

std::string Arrows::beside(size_t instruction) const {
  if (lanes_.empty()) return {};
  std::string text;
  bool turned = false;  // a line runs from here to the code
  bool is_target = false;
  for (size_t lane = lanes_.size(); lane-- > 0;) {
    const Arrow* arrow = arrow_at(lane, instruction);
    if (arrow == nullptr) {
      text += turned ? "─" : " ";
    } else if (arrow->top != instruction && arrow->bottom != instruction) {
      text += turned ? "┼" : "│";
    } else {
      const bool is_top = arrow->top == instruction;
      text += turned ? (is_top ? "┬" : "┴") : (is_top ? "┌" : "└");
      turned = true;
      is_target = is_target || arrow->target == instruction;
    }
  }
  return text + (is_target ? "> " : turned ? "─ " : "  ");
}

std::string Arrows::above(size_t instruction) const {
  if (lanes_.empty()) return {};
  std::string text;
  for (size_t lane = lanes_.size(); lane-- > 0;) {
    const Arrow* arrow = arrow_at(lane, instruction);
    text += arrow != nullptr && arrow->top != instruction ? "│" : " ";
  }
  return text + "  ";
}

}  // namespace tally::annotate
