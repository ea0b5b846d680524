static class Hello {
  static void Main() {
    System.Console.WriteLine(6 * 7);
  }
}
