import java.util.ArrayList;
import java.util.HashMap;

/** Calls, objects, maps, strings and floating point. */
public class Mix {
  static int fib(int n) {
    return n < 2 ? n : fib(n - 1) + fib(n - 2);
  }

  static long work(int round) {
    var values = new ArrayList<Integer>();
    for (int i = 0; i < 2000; i++) values.add((i * 7919 + round) % 10007);
    values.sort(null);
    var groups = new HashMap<String, Integer>();
    for (int value : values) groups.put(Integer.toString(value % 500), value);
    double x = 0;
    for (int i = 1; i < 20000; i++) x = x * 0.5 + Math.sqrt(i);
    return fib(20) + String.join(",", groups.keySet()).replace("1", "one").length() + (long) x;
  }

  public static void main(String[] args) {
    long total = 0;
    for (int round = 200 * Integer.parseInt(args[0]); round > 0; round--) total += work(round);
    System.out.println(total);
  }
}
