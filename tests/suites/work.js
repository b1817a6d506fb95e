// Optimised code, regular expressions, WebAssembly's traps, the thread pool, a worker and a child process.

const assert = require("assert");
const { execFileSync } = require("child_process");
const { once } = require("events");
const { promisify } = require("util");
const { Worker } = require("worker_threads");
const zlib = require("zlib");

function check(name, got, expected) {
  assert.strictEqual(got, expected, name);
  console.log(`--- PASS: ${name}`);
}

function countPrimes(limit) {
  const composite = new Uint8Array(limit);
  let count = 0;
  for (let n = 2; n < limit; n++) {
    if (composite[n]) continue;
    count++;
    for (let multiple = 2 * n; multiple < limit; multiple += n) composite[multiple] = 1;
  }
  return count;
}

// (module (memory 1) (func (export "f") (param i32) (result i32) (i32.load (local.get 0))))
const loader = Buffer.from("0061736d0100000001060160017f017f030201000503010001070501016600000a0901070020002802000b", "hex");

function traps(address) {
  try {
    return new WebAssembly.Instance(new WebAssembly.Module(loader)).exports.f(address) !== 0;
  } catch (error) {
    return error instanceof WebAssembly.RuntimeError;
  }
}

async function main() {
  check("primes", countPrimes(1e6), 78498);
  const rows = Array.from({ length: 20000 }, (_, n) => ({ n, text: `row ${n}` }));
  const text = JSON.stringify(rows);
  check("json", JSON.parse(text).reduce((sum, row) => sum + row.n, 0), (20000 * 19999) / 2);
  check("regexp", text.match(/row \d*7"/g).length, 2000);
  check("wasm-trap", `${traps(0)} ${traps(1 << 20)}`, "false true");
  check("thread-pool", String(await promisify(zlib.gunzip)(await promisify(zlib.gzip)(text))), text);
  const worker = new Worker(`require("worker_threads").parentPort.postMessage((${countPrimes})(1e5))`, { eval: true });
  check("worker", (await once(worker, "message"))[0], 9592);
  check("child", String(execFileSync("tr", ["a-z", "A-Z"], { input: "tally" })), "TALLY");
}

main();
