// The filters of `tally report`. report/model/paths.cc has the rules that these repeat.

import { Failure } from '../backend.js';
import { baseName } from '../format.js';
import { withoutParameters } from './names.js';
import { Paths, noNode, rootNode } from './paths.js';
import { Label, Mark, hasMark, moduleOf } from './profile.js';

/** @typedef {import('./profile.js').Profile} Profile */

/** By the names of their options. Those with an `argument` are written "KIND:ARGUMENT". */
export const filterKinds = new Map([
  ['focus', { title: 'Focus on', argument: 'function' }],
  ['hide', { title: 'Hide', argument: 'function' }],
  ['merge', { title: 'Merge', argument: 'function' }],
  ['focus-module', { title: 'Focus on module', argument: 'module' }],
  ['hide-module', { title: 'Hide module', argument: 'module' }],
  ['merge-module', { title: 'Merge module', argument: 'module' }],
  ['min-percent', { title: 'Minimum percent', argument: 'percentage' }],
  ['collapse-recursion', { title: 'Collapse recursion', argument: '' }],
  ['hide-kernel', { title: 'Hide the kernel', argument: '' }],
  ['hide-no-debug-info', { title: 'Hide code with no debug info', argument: '' }],
  ['flatten-system-libraries', { title: 'Flatten system libraries', argument: '' }],
]);

/**
 * Whether a filter only chooses among whole stacks, and moves no cost from one function to another.
 * @param {string} filter
 */
export function onlySelects(filter) {
  return /^((focus|hide)(-module)?|min-percent):/.test(filter);
}

/** @param {string} filter */
export function parseFilter(filter) {
  const [kind, ...rest] = filter.split(':');
  return { kind, argument: rest.join(':') };
}

/**
 * Whether `pattern` is all of `text`, where * stands for any characters and ? for any one.
 * @param {string} pattern
 * @param {string} text
 */
function matchesPattern(pattern, text) {
  let at = 0;
  let retry;
  for (let i = 0; i < text.length;) {
    if (pattern[at] === '*') {
      retry = { at: ++at, i };
    } else if (pattern[at] === '?' || pattern[at] === text[i]) {
      at++;
      i++;
    } else if (retry) {
      at = retry.at;
      i = ++retry.i;
    } else {
      return false;
    }
  }
  return /^\**$/.test(pattern.slice(at));
}

/**
 * @param {Profile} profile
 * @param {string} kind
 * @param {string} pattern
 * @returns {(label: number) => boolean}
 */
function testFor(profile, kind, pattern) {
  if (kind === 'hide-kernel') return (label) => hasMark(profile, label, Mark.kernel);
  if (kind === 'hide-no-debug-info') return (label) => hasMark(profile, label, Mark.noDebugInfo);
  if (kind === 'flatten-system-libraries') return (label) => moduleOf(profile, label).isSystem;
  if (kind.endsWith('-module')) {
    const matches = profile.modules.map(({ path }) => [path, baseName(path)].some((t) => matchesPattern(pattern, t)));
    return (label) => matches[profile.labels.module[label]];
  }
  const { names } = profile;
  // A whole name, such as "f(char*)", matches only itself.
  if (names.includes(pattern)) return (label) => names[label] === pattern;
  return (label) => matchesPattern(pattern, names[label]) || matchesPattern(pattern, withoutParameters(names[label]));
}

/**
 * @param {Profile} profile
 * @param {string} kind
 * @param {string} pattern
 */
function markLabels(profile, kind, pattern) {
  const test = testFor(profile, kind, pattern);
  const marked = Uint8Array.from(profile.names, (_, label) =>
    Number(hasMark(profile, label, Mark.code) && test(label)),
  );
  marked[Label.truncated] = Number(pattern === profile.names[Label.truncated]);
  const subject = filterKinds.get(kind)?.argument;
  if (subject && !marked.includes(1) && !profile.isPart) {
    throw new Failure(`the trace has no ${subject} '${pattern}'`, 'remove that filter; * matches any text');
  }
  return marked;
}

/**
 * @param {Profile} profile
 * @param {Paths} paths
 */
function collapseRecursion(profile, paths) {
  const { label } = paths;
  // Only a function that is ever below itself needs to be looked for on the path.
  const outermost = paths.outermost(label, profile.names.length);
  return paths.rewritten(
    rootNode,
    (trie, parent, node) => {
      for (let above = outermost[node] ? rootNode : parent; above !== rootNode; above = trie.parent[above]) {
        if (trie.label[above] === label[node]) return above;
      }
      return trie.child(parent, label[node]);
    },
    true,
  );
}

/**
 * @param {Profile} profile
 * @param {Paths} paths
 * @param {string} filter
 */
function applyFilter(profile, paths, filter) {
  const { kind, argument } = parseFilter(filter);
  if (!filterKinds.has(kind)) throw new Failure(`there is no filter '${kind}'`, 'remove it');
  if (kind === 'min-percent') return paths;
  if (kind === 'collapse-recursion') return collapseRecursion(profile, paths);
  const marked = markLabels(profile, kind, argument);
  const { label } = paths;
  if (kind === 'focus' || kind === 'focus-module') {
    return paths.rewritten(noNode, (trie, parent, node) =>
      parent === noNode && !marked[label[node]] ? noNode : trie.child(Math.max(parent, rootNode), label[node]),
    );
  }
  if (kind === 'hide' || kind === 'hide-module') {
    return paths.rewritten(rootNode, (trie, parent, node) =>
      parent === noNode || marked[label[node]] ? noNode : trie.child(parent, label[node]),
    );
  }
  const keepsEntries = kind === 'flatten-system-libraries';
  return paths.rewritten(rootNode, (trie, parent, node) =>
    marked[label[node]] && (!keepsEntries || marked[label[paths.parent[node]]])
      ? parent
      : trie.child(parent, label[node]),
  );
}

/**
 * The paths before any filter, and after each of those last applied: adding or undoing one costs one step at most.
 * @type {WeakMap<Profile, { filter: string, paths: Paths }[]>}
 */
const stepsByProfile = new WeakMap();

/**
 * @param {Profile} profile
 * @param {string[]} filters
 */
export function filteredPaths(profile, filters) {
  const { parent, label, ofPlace } = profile.paths;
  const steps = stepsByProfile.get(profile) ?? [{ filter: '', paths: new Paths(parent, label, ofPlace) }];
  stepsByProfile.set(profile, steps);
  filters.forEach((filter, i) => {
    if (steps[i + 1]?.filter === filter) return;
    steps.splice(i + 1, Infinity, { filter, paths: applyFilter(profile, steps[i].paths, filter) });
  });
  return steps[filters.length].paths;
}

/** @param {string[]} filters */
export function minimumPercent(filters) {
  const percents = filters
    .map(parseFilter)
    .filter(({ kind }) => kind === 'min-percent')
    .map(({ argument }) => {
      const percent = Number(argument.replace(/\s*%$/, ''));
      if (percent >= 0 && percent <= 100) return percent;
      throw new Failure(`'${argument}' is no percentage`, 'remove that filter, and give a number from 0 to 100');
    });
  return percents.at(-1) ?? 0;
}
