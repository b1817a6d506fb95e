// Functions that have no name of their own, or share one. Each runs a different number of rounds.
static volatile long sink;

[[gnu::always_inline]] static inline void spin(long rounds) {
  while (rounds-- > 0) sink = rounds;
}

#define INLINED __attribute__((always_inline))

struct Widget {
  void paint();
};

[[gnu::noipa]] void Widget::paint() {
  []() INLINED { spin(1000); }();
}

int main() {
  []() INLINED { spin(2000); }();
  {
    const auto second = []() INLINED { spin(3000); };
    second();
  }
  struct {
    INLINED static void run() { spin(4000); }
  } one;
  struct {
    INLINED static void run() { spin(5000); }
  } other;
  one.run();
  other.run();
  {
    struct Local {
      INLINED static void inlined() { spin(6000); }
      [[gnu::noipa]] static void called() { spin(7000); }
    };
    Local::inlined();
    Local::called();
  }
  {
    struct Local {
      INLINED static void inlined() { spin(8000); }
      [[gnu::noipa]] static void called() { spin(9000); }
    };
    Local::inlined();
    Local::called();
  }
  Widget().paint();
}
