using System;
using System.Collections.Generic;

// Calls, objects, maps, strings and floating point.
static class Mix {
  static int Fib(int n) {
    return n < 2 ? n : Fib(n - 1) + Fib(n - 2);
  }

  static long Work(int round) {
    var values = new List<int>();
    for (int i = 0; i < 2000; i++) values.Add((i * 7919 + round) % 10007);
    values.Sort();
    var groups = new Dictionary<string, int>();
    foreach (int value in values) groups[(value % 500).ToString()] = value;
    double x = 0;
    for (int i = 1; i < 20000; i++) x = x * 0.5 + Math.Sqrt(i);
    return Fib(20) + string.Join(",", groups.Keys).Replace("1", "one").Length + (long)x;
  }

  static void Main(string[] args) {
    long total = 0;
    for (int round = 100 * int.Parse(args[0]); round > 0; round--) total += Work(round);
    Console.WriteLine(total);
  }
}
