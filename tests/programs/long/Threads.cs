using System;
using System.Reflection.Emit;
using System.Threading;

// Threads that generate methods and run them, with garbage and faults that the runtime turns into exceptions.
static class Threads {
  static Func<int, int> Multiplier(int factor) {
    var method = new DynamicMethod("times", typeof(int), new[] { typeof(int) });
    ILGenerator code = method.GetILGenerator();
    code.Emit(OpCodes.Ldarg_0);
    code.Emit(OpCodes.Ldc_I4, factor);
    code.Emit(OpCodes.Mul);
    code.Emit(OpCodes.Ret);
    return (Func<int, int>)method.CreateDelegate(typeof(Func<int, int>));
  }

  static long Work(int seed) {
    long sum = 0;
    for (int round = 0; round < 40; round++) {
      Func<int, int> times = Multiplier(100 * seed + round);
      for (int i = 0; i < 20000; i++) sum += times(i) % 1009 + i.ToString().Length;
      try {
        string text = round % 8 == 0 ? null : "text";
        sum += text.Length + 1000 / (round % 5);
      } catch (NullReferenceException) {
        sum += 1;
      } catch (DivideByZeroException) {
        sum += 2;
      }
      // The runtime frees dead methods, and puts others in their place.
      if (round % 10 == 9) GC.Collect();
    }
    return sum;
  }

  static void Main() {
    var sums = new long[3];
    var threads = new Thread[sums.Length];
    for (int i = 0; i < threads.Length; i++) {
      int seed = i;
      threads[i] = new Thread(() => sums[seed] = Work(seed));
      threads[i].Start();
    }
    foreach (Thread thread in threads) thread.Join();
    Console.WriteLine(string.Join(" ", sums));
  }
}
