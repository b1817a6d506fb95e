import java.util.concurrent.atomic.AtomicLong;

// Threads, allocation, an exception from a null check, and enough calls for the compilers to be used.
public class Workers {
  static long digits(int number) { return Integer.toString(number).length(); }

  public static void main(String[] arguments) throws InterruptedException {
    AtomicLong total = new AtomicLong();
    Thread[] threads = new Thread[3];
    for (int i = 0; i < threads.length; ++i) {
      threads[i] = new Thread(new Runnable() {
        public void run() {
          for (int number = 0; number < 100_000; ++number) total.addAndGet(digits(number));
        }
      });
      threads[i].start();
    }
    for (Thread thread : threads) thread.join();
    try {
      (arguments.length == 0 ? null : arguments[0]).length();
    } catch (NullPointerException expected) {
      System.out.println(total.get());
    }
  }
}
