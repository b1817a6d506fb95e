// Lets the Python tests and benchmarks drive Chromium through Playwright.
//
//     node driver.js CHROMIUM
//
// Each line of input is a call as JSON: a chain of steps from the page, each a property and, if it is called, its
// arguments. Each line of output has the result or the error, and what the page has complained of since the last line.

import { createInterface } from 'node:readline';
import { chromium } from 'playwright-core';

const patience = 60_000;

// Chromium's own background services must not reach the network either.
const args = ['--disable-gpu', '--no-proxy-server', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'];
const browser = await chromium.launch({ executablePath: process.argv[2], args });
const page = await browser.newPage({ viewport: { width: 1360, height: 820 } });
page.setDefaultTimeout(patience);
page.boxOf = (selector) => page.locator(selector).boundingBox();
page.download = async (selector) => {
  const [download] = await Promise.all([page.waitForEvent('download'), page.click(selector)]);
  return download.path();
};

const devtools = await page.context().newCDPSession(page);
await devtools.send('Performance.enable', { timeDomain: 'threadTicks' });
page.cpuSeconds = async () =>
  (await devtools.send('Performance.getMetrics')).metrics.find(({ name }) => name === 'TaskDuration').value;

const complaints = [];
page.on('pageerror', (error) => complaints.push(error.stack));
page.on('console', (message) => message.type() === 'error' && complaints.push(message.text()));
page.on('dialog', (dialog) => {
  if (dialog.type() !== 'confirm') complaints.push(`a dialog opened: ${dialog.message()}`);
  return dialog.accept();
});
page.on('request', (request) => {
  if (!/^(file:|data:|http:\/\/127\.0\.0\.1:)/.test(request.url())) complaints.push(`it fetched ${request.url()}`);
});

for await (const line of createInterface({ input: process.stdin })) {
  const reply = {};
  try {
    let value = page;
    for (const [name, parameters] of JSON.parse(line)) value = parameters ? value[name](...parameters) : value[name];
    value = await value;
    // Handles to the browser's objects are of no use to the caller.
    const isData = typeof value !== 'object' || value === null || [Object, Array].includes(value.constructor);
    reply.result = isData ? value : null;
  } catch (error) {
    reply.error = error.message;
  }
  console.log(JSON.stringify({ ...reply, complaints: complaints.splice(0) }));
}
await browser.close();
