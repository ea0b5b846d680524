#!/bin/bash
set -e
cat >Hot.java <<'END'
public class Hot {
  public static void main(String[] arguments) {
    System.out.println(java.util.stream.LongStream.range(0, 3_000_000).parallel().map(n -> n * n % 1009).sum());
    try {
      System.out.println(System.getProperty("missing").length());
    } catch (NullPointerException expected) {
      System.out.println("null");
    }
  }
}
END
javac Hot.java
sha256sum Hot.class
java Hot
