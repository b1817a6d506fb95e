// Every way to enter and leave a function. Each ends in work(), whose cost is 2 * times + 1 instructions.
#include <setjmp.h>
#include <signal.h>
#include <ucontext.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#define WHOLE extern "C" __attribute__((noipa))
// Keeps the call before it from becoming a jump.
#define RETURNS_HERE __asm__ volatile("")

WHOLE __attribute__((naked)) void work(long /*times*/) { __asm__("1: dec %rdi; jnz 1b; ret"); }

WHOLE void recurse(int depth) {
  if (depth == 0) work(100);
  if (depth != 0) recurse(depth - 1);
  RETURNS_HERE;
}

WHOLE void tail_callee() {
  work(200);
  RETURNS_HERE;
}
WHOLE void tail_caller() { tail_callee(); }

WHOLE int compare(const void* /*left*/, const void* /*right*/) {
  work(300);
  return 0;
}

WHOLE void thrower() { throw 1; }
WHOLE void passer() {
  thrower();
  RETURNS_HERE;
}
WHOLE void catcher() {
  try {
    passer();
  } catch (int thrown) {
    std::printf("caught %d\n", thrown);
  }
  work(400);
  RETURNS_HERE;
}

static jmp_buf landing;
WHOLE void jumper() { longjmp(landing, 1); }
WHOLE void lander() {
  if (setjmp(landing) == 0) jumper();
  work(500);
  RETURNS_HERE;
}

WHOLE void handler(int /*number*/) {
  work(600);
  RETURNS_HERE;
}
WHOLE void raiser() {
  signal(SIGUSR1, handler);
  raise(SIGUSR1);
  work(700);
  RETURNS_HERE;
}

static ucontext_t outer, inner;
WHOLE void coroutine() {
  for (int i = 0; i < 2; ++i) {
    work(800);
    swapcontext(&inner, &outer);
  }
}
WHOLE void scheduler() {
  static std::array<char, 1 << 16> stack;
  getcontext(&inner);
  inner.uc_stack = {stack.data(), 0, stack.size()};
  inner.uc_link = &outer;
  makecontext(&inner, coroutine, 0);
  for (int i = 0; i < 3; ++i) {
    swapcontext(&outer, &inner);
    work(900);
  }
}

int main(int argc, char** argv) {
  recurse(argc > 1 ? static_cast<int>(std::strtol(argv[1], nullptr, 10)) : 3);
  tail_caller();
  std::array<int, 2> pair{};
  std::qsort(pair.data(), pair.size(), sizeof(int), compare);
  catcher();
  lander();
  raiser();
  scheduler();
  work(1000);
  return 0;
}
