import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;

/** Three threads share a map, a counter and a monitor, and make garbage. */
public class Crew extends Thread {
  static final ConcurrentHashMap<Integer, long[]> accounts = new ConcurrentHashMap<>();
  static final AtomicLong total = new AtomicLong();
  static int rounds;

  static void transfer(int number) {
    int[] amounts = new int[32];
    for (int i = 0; i < amounts.length; i++) amounts[i] = (number + i) * 7919 % 1009;
    long sum = 0;
    for (int amount : amounts) sum += amount;
    long[] account = accounts.get(number % 500);
    synchronized (account) {
      account[0] += sum;
    }
    total.addAndGet(Long.toString(sum).hashCode());
  }

  static void batch(int first, int count) {
    for (int i = 0; i < count; i++) transfer(first + i);
  }

  @Override
  public void run() {
    for (int round = 0; round < rounds; round++) batch(1000 * round, 1000);
  }

  public static void main(String[] args) throws InterruptedException {
    rounds = 50 * Integer.parseInt(args[0]);
    for (int i = 0; i < 500; i++) accounts.put(i, new long[1]);
    // All is compiled before the threads start. They would race with the compiler, and no count would repeat.
    for (int i = 0; i < 12000; i++) batch(3 * i, 3);
    Crew[] crew = {new Crew(), new Crew(), new Crew()};
    for (Crew member : crew) member.start();
    for (Crew member : crew) member.join();
    System.out.println(total.get() + accounts.get(7)[0]);
  }
}
