#include "core/tree_index.h"

#include <doctest/doctest.h>

#include <map>
#include <random>

namespace tally {
namespace {

TEST_CASE("a tree's nodes get the numbers that a map would give them, however many children each has") {
  std::mt19937 random(7);
  TreeIndex tree(2);
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> expected;
  for (int i = 0; i < 20'000; ++i) {
    const auto parent = static_cast<uint32_t>(random() % (1 + random() % std::min(tree.size(), 500U)));
    const auto label = static_cast<uint32_t>(random() % (1 + parent % 40));
    const uint32_t node = expected.try_emplace({parent, label}, 2 + expected.size()).first->second;
    REQUIRE(tree.child(parent, label) == node);
    REQUIRE((tree.parent(node) == parent && tree.label(node) == label));
  }
  CHECK(tree.size() == 2 + expected.size());
}

}  // namespace
}  // namespace tally
