// Each function is called a different power of two of times.
#define OPAQUE __attribute__((noipa))

namespace shop {

volatile int stock;

template <typename T>
struct Box {
  OPAQUE T get(T extra) const { return value + extra; }
  T value;
};

struct Cart {
  OPAQUE Cart() { stock = 1; }
  OPAQUE void add(int) {}
  OPAQUE void add(int, const char*) {}
  OPAQUE bool operator<(const Cart&) const { return false; }
};

__attribute__((always_inline)) inline void restock() { stock = 2; }

}  // namespace shop

template <typename Action>
OPAQUE void times(int count, Action action) {
  for (int i = 0; i < count; ++i) action();
}

int main() {
  shop::Cart cart;
  times(2, [&] { cart.add(1); });
  times(4, [&] { cart.add(1, ""); });
  times(8, [] { shop::Box<int>{}.get(1); });
  times(16, [] { shop::Box<long>{}.get(1); });
  times(32, [&] { cart.operator<(cart); });
  times(64, [] { shop::restock(); });
}
