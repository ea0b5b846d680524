#!/bin/bash
set -e
luajit - <<'END'
local sum, kept = 0, {}
for round = 1, 20 do
  for i = 1, 100000 do
    if i % (round + 1) == 0 then sum = sum + math.sqrt(i) else kept[i % 64] = bit.bxor(i, round) end
  end
  if round % 5 == 0 then jit.flush() end
end
print(jit.status() and "compiled", string.format("%.17g", sum), kept[7])
END
