#!/bin/bash
set -e
mkdir sources
for i in $(seq 20); do
  cat >"sources/Step$i.java" <<END
import java.util.List;
public record Step$i<T extends Number>(List<T> values) {
  public static long run(long value) {
    var step = new Step$i<>(List.of(value, ${i}L));
    return Step$((i - 1)).run(step.values().stream().mapToLong(Number::longValue).sum() * 31 % 1000003);
  }
}
END
done
cat >sources/Step0.java <<'END'
public class Step0 {
  public static long run(long value) { return value; }
  public static void main(String[] arguments) { System.out.println(Step20.run(1)); }
}
END
javac -d classes sources/*.java
jar --create --file steps.jar --main-class Step0 --date 2020-01-01T00:00:00Z -C classes .
cat classes/*.class | sha256sum
java -jar steps.jar
