#!/bin/bash
set -e
export npm_config_offline=true npm_config_audit=false npm_config_fund=false npm_config_update_notifier=false
mkdir library program
echo '{"name": "library", "version": "1.0.0"}' >library/package.json
echo 'exports.product = (a, b) => a * b;' >library/index.js
echo '{"name": "program", "version": "1.0.0", "scripts": {"start": "node index.js"}}' >program/package.json
echo 'console.log(require("library").product(6, 7));' >program/index.js
cd program
npm pack --silent ../library
npm install --silent ./library-1.0.0.tgz
cat package-lock.json
npm start --silent
