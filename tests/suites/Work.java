// Hot loops, deoptimisation, implicit exceptions, garbage and threads, each with a result known by arithmetic.

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ArrayBlockingQueue;

public class Work {
  interface Step {
    long apply(long value);
  }

  static class AddOne implements Step {
    public long apply(long value) { return value + 1; }
  }

  static class AddTwo implements Step {
    public long apply(long value) { return value + 2; }
  }

  record Tree(Tree left, Tree right) {
    static Tree of(int depth) { return depth == 0 ? new Tree(null, null) : new Tree(of(depth - 1), of(depth - 1)); }

    int size() { return left == null ? 1 : 1 + left.size() + right.size(); }
  }

  static long shared;

  static void check(String name, long got, long expected) {
    if (got != expected) throw new AssertionError(name + " gave " + got + ", not " + expected);
    System.out.println("--- PASS: ".concat(name));
  }

  static int countPrimes(int limit) {
    boolean[] composite = new boolean[limit];
    int count = 0;
    for (int n = 2; n < limit; n++) {
      if (composite[n]) continue;
      count++;
      for (int multiple = 2 * n; multiple < limit; multiple += n) composite[multiple] = true;
    }
    return count;
  }

  static long repeat(Step step, int times) {
    long value = 0;
    for (int i = 0; i < times; i++) value = step.apply(value);
    return value;
  }

  static int quotient(int[] box, int divisor) { return box[0] / divisor; }

  // Compiled code leaves both checks to the processor, and handles the signal.
  static int countFaults() {
    int faults = 0;
    int[] box = {7};
    for (int i = 1; i <= 50_000; i++) {
      try {
        quotient(i % 10_000 == 0 ? null : box, i % 10_000 == 5_000 ? 0 : 1);
      } catch (NullPointerException | ArithmeticException fault) {
        faults++;
      }
    }
    return faults;
  }

  static int recurse(int depth) { return recurse(depth + 1) + 1; }

  static int countOverflows() {
    try {
      return -recurse(0);
    } catch (StackOverflowError overflow) {
      return 1;
    }
  }

  static long makeGarbage() {
    Tree kept = Tree.of(12);
    long nodes = 0;
    for (int i = 0; i < 200; i++) nodes += Tree.of(11).size();
    System.gc();
    return nodes + kept.size();
  }

  static long sumInThreads() throws InterruptedException {
    ArrayBlockingQueue<Integer> queue = new ArrayBlockingQueue<>(16);
    List<Thread> threads = new ArrayList<>();
    for (int i = 0; i < 4; i++) {
      threads.add(new Thread() {
        public void run() {
          try {
            for (int n = 0; n < 250; n++) {
              int value = queue.take();
              synchronized (Work.class) { shared += value; }
            }
          } catch (InterruptedException interruption) {
            throw new AssertionError(interruption);
          }
        }
      });
    }
    for (Thread thread : threads) thread.start();
    for (int n = 1; n <= 1000; n++) queue.put(n);
    for (Thread thread : threads) thread.join();
    return shared;
  }

  public static void main(String[] arguments) throws InterruptedException {
    check("primes", countPrimes(1_000_000), 78_498);
    check("deoptimisation", repeat(new AddOne(), 300_000) + repeat(new AddTwo(), 300_000), 900_000);
    check("faults", countFaults(), 10);
    check("stack-overflow", countOverflows(), 1);
    check("garbage", makeGarbage(), 200 * 4095 + 8191);
    check("threads", sumInThreads(), 1000 * 1001 / 2);
  }
}
