#!/bin/sh
# npm install of a local package, and npm test.
set -eu
mkdir package
echo '{"name": "tiny", "version": "1.0.0", "bin": {"tiny": "cli.js"}}' >package/package.json
echo 'exports.square = n => n * n' >package/index.js
printf '#!/usr/bin/env node\nrequire("assert").equal(require(".").square(3), 9)\n' >package/cli.js
tar -czf tiny.tgz package
echo '{"scripts": {"test": "tiny"}, "dependencies": {"tiny": "file:tiny.tgz"}}' >package.json
npm install
npm test
echo finished
