// Calls, objects, maps, strings and floating point.
const fib = (n) => (n < 2 ? n : fib(n - 1) + fib(n - 2));
function work(round) {
  const items = Array.from({ length: 2000 }, (_, i) => ({ key: (i * 7919 + round) % 10007, weight: i }));
  items.sort((a, b) => a.key - b.key);
  const groups = new Map();
  for (const { key, weight } of items) groups.set("k" + (key % 500), weight);
  let x = 0;
  for (let i = 1; i < 20000; i++) x = x * 0.5 + Math.sqrt(i);
  return fib(20) + [...groups.keys()].join().replace(/1/g, "one").length + Math.floor(x);
}
let total = 0;
for (let round = 0; round < 40 + 40 * process.argv[2]; round++) total += work(round);
console.log(total);
