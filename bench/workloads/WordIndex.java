// Indexes made-up lines by their words, and ranks the words. word_index.js does the same.
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

public class WordIndex {
  private static int state = 1;

  private static String word() {
    state = (int) (state * 48271L % 2147483647);
    return Integer.toString(state % (1 + state % 20000), 36);
  }

  public static void main(String[] arguments) {
    long sum = 0;
    for (int round = 0; round < 20; round++) {
      Map<String, List<Integer>> index = new HashMap<>();
      for (int number = 0; number < 50000; number++) {
        String line = String.join(" ", word(), word(), word(), word(), word(), word());
        for (String word : line.toUpperCase().split(" ")) index.computeIfAbsent(word, w -> new ArrayList<>()).add(number);
      }
      sum += index.values().stream().map(List::size).sorted(Comparator.reverseOrder()).limit(100).reduce(0, Integer::sum);
    }
    System.out.println(sum);
  }
}
