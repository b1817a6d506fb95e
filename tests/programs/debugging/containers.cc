#include <map>
#include <string>
#include <vector>

int main() {
  const std::string text = "longer than fits inside the object";
  const std::vector<int> numbers = {2, 3, 5};
  const std::map<int, std::string> names = {{1, "one"}};
  return text.size() + numbers.size() + names.size() == 0;  // all made
}
