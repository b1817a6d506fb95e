// The tabs.

import { isOffline } from '../backend.js';
import { butterflyView } from './butterfly.js';
import { codeView } from './code/view.js';
import { diffView } from './diff.js';
import { eventsView } from './events.js';
import { flameView } from './flame.js';
import { inspectView } from './inspect.js';
import { leafView } from './leaf.js';
import { summaryView } from './summary.js';
import { treeView } from './tree.js';

/**
 * @typedef {import('../context.js').FileContext} FileContext
 * @typedef {HTMLElement | Promise<HTMLElement>} Content
 */

/**
 * @typedef {object} View
 * @property {string} key
 * @property {string} title
 * @property {boolean} [searches] it heeds the search box
 * @property {(context: import('../context.js').Context) => Content} [ofTrace] it follows the selectors and filters
 * @property {(context: FileContext) => Content} [ofFile] it does not
 */

/**
 * @param {FileContext} context
 * @returns {View[]}
 */
export function viewsOf({ file }) {
  const inspect = { key: 'inspect', title: 'Inspect', searches: true, ofFile: inspectView };
  if (file.kind === 'elf') return [inspect];
  return [
    { key: 'summary', title: 'Summary', ofTrace: summaryView },
    { key: 'flame', title: 'Flame graph', searches: true, ofTrace: flameView },
    { key: 'tree', title: 'Tree', searches: true, ofTrace: treeView },
    { key: 'leaf', title: 'Leaf', searches: true, ofTrace: leafView },
    { key: 'butterfly', title: 'Butterfly', searches: true, ofTrace: butterflyView },
    { key: 'code', title: 'Code', ofTrace: codeView },
    { key: 'events', title: 'Events', searches: true, ofTrace: eventsView },
    ...(isOffline ? [] : [{ key: 'diff', title: 'Diff', searches: true, ofFile: diffView }, inspect]),
  ];
}
