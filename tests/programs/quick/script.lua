local words = {}
for word in ("the quick brown fox jumps over the lazy dog"):gmatch("%a+") do words[#words + 1] = word:upper() end
table.sort(words)
print(table.concat(words, " "), string.format("%.17g %.17g", math.sin(1) ^ 0.3, math.exp(2.5) % 0.7), 7 // -2)
local squares = coroutine.wrap(function() for i = 1, 3 do coroutine.yield(i * i) end end)
print(squares(), squares(), pcall(error, "thrown"))
for i = 1, 20000 do words[i % 100 + 1] = {tostring(i)} end
collectgarbage()
print(words[1][1], io.popen("echo child"):read("l"))
print("done")
