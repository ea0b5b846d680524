#!/bin/bash
set -e
cat >hot.js <<'END'
const {Worker, isMainThread, parentPort, workerData} = require('worker_threads');
function hot(seed) {
  let hash = seed, sum = 0;
  for (let i = 0; i < 5e6; i++) { hash = (Math.imul(hash, 31) + i) | 0; sum += Math.sqrt(hash & 1023); }
  return [hash, sum];
}
if (isMainThread) {
  const results = [1, 2].map(seed => new Promise(done => new Worker(__filename, {workerData: seed}).on('message', done)));
  Promise.all([hot(0), ...results]).then(all => console.log(JSON.stringify(all)));
} else {
  parentPort.postMessage(hot(workerData));
}
END
node hot.js
