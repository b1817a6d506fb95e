// A function wherever it appears: its name, its colour, its menu, and what selecting it does.

import { el, fill } from './dom.js';
import { baseName } from './format.js';
import { shortName } from './model/names.js';
import { functionItems } from './model/tables.js';
import { Label, Mark, hasMark, moduleName, moduleOf } from './model/profile.js';
import { go, remember } from './state.js';
import { openMenu } from './widgets/menu.js';
import { textColumn } from './widgets/table.js';

/**
 * @typedef {import('./context.js').Context} Context
 * @typedef {import('./model/analysis.js').Item} Item
 * @typedef {import('./model/profile.js').Profile} Profile
 */

/** The end of the status bar. */
export const selectionLine = el('span', 'selection');

/** @param {string} text */
function hashOf(text) {
  let hash = 2166136261;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 16777619);
  return (hash >>> 8) / 2 ** 24;
}

/**
 * Programs are warm, system libraries blue, other libraries green and the kernel violet.
 * @param {Profile} profile
 * @param {number} label
 */
export function colourOf(profile, label) {
  if (!hasMark(profile, label, Mark.code)) return { hue: 220, saturation: 8, shade: 0.5 };
  const { path, isSystem } = moduleOf(profile, label);
  const shade = hashOf(profile.names[label]);
  if (hasMark(profile, label, Mark.kernel)) return { hue: 270 + 16 * shade, saturation: 60, shade };
  if (isSystem) return { hue: 186 + 36 * hashOf(path) + 8 * shade, saturation: 58, shade };
  if (baseName(path).includes('.so')) return { hue: 85 + 70 * hashOf(path) + 8 * shade, saturation: 45, shade };
  return { hue: 14 + 28 * shade, saturation: 88, shade };
}

/**
 * @param {Profile} profile
 * @param {number} label
 */
export function swatch(profile, label) {
  const { hue, saturation } = colourOf(profile, label);
  const element = el('span', 'swatch');
  element.style.background = `hsl(${hue} ${saturation}% 60%)`;
  return element;
}

/**
 * @param {Profile} profile
 * @param {number} label
 */
export function placeOf(profile, label) {
  return [moduleName(profile, label), profile.strings[profile.labels.file[label]]].filter(Boolean).join(' · ');
}

/**
 * @param {Context} context
 * @param {(label: number) => boolean} [isFound] by a search
 * @returns {import('./widgets/table.js').Column<Item>[]}
 */
export function nameColumns({ profile }, isFound = () => false) {
  const { names } = profile;
  return [
    {
      key: 'function',
      title: 'Function',
      width: 'minmax(160px, 4fr)',
      indented: true,
      order: ({ label }) => names[label],
      cell: ({ label }) =>
        el(
          'span',
          { class: 'name', title: names[label] },
          swatch(profile, label),
          el(isFound(label) ? 'mark' : 'span', {}, shortName(names[label])),
          hasMark(profile, label, Mark.inlined) && el('span', 'tag', 'inlined'),
        ),
    },
    textColumn('Module', 'minmax(80px, 1fr)', ({ label }) => moduleName(profile, label), 'faint'),
  ];
}

/**
 * The function that the user chose or, failing that, the one with the most cost of its own.
 * @param {Context} context
 * @returns {Item | undefined}
 */
export function chosenFunction({ analysis, profile, state }) {
  const items = functionItems(analysis).filter(({ label }) => hasMark(profile, label, Mark.code));
  return (
    items.find(({ label }) => String(label) === state.function) ??
    items.reduce((a, b) => (b.self(analysis.costs) > a.self(analysis.costs) ? b : a), items[0])
  );
}

/** @param {number} label */
export function choosing(label) {
  return { function: String(label), symbol: '', module: '', at: '' };
}

/**
 * @param {Context} context
 * @param {number} label
 */
export function selectFunction({ profile }, label) {
  remember(choosing(label));
  fill(selectionLine, el('b', {}, profile.names[label]), ` ${placeOf(profile, label)}`);
}

/**
 * @param {Context} context
 * @param {number} label
 */
export function showCode({ profile }, label) {
  if (hasMark(profile, label, Mark.code)) go({ ...choosing(label), view: 'code' });
}

/**
 * @param {Context} context
 * @param {string} filter
 */
export function addFilter({ state }, filter) {
  go({ filters: [...state.filters, filter], zoom: '' });
}

/**
 * @param {Context} context
 * @param {number} label
 * @returns {import('./widgets/menu.js').MenuItem[]}
 */
export function moduleActions(context, label) {
  const { path } = moduleOf(context.profile, label);
  return !path
    ? []
    : [
        ['focus', 'Focus on'],
        ['hide', 'Hide'],
        ['merge', 'Merge'],
      ].map(([kind, verb]) => ({
        label: `${verb} module ${baseName(path)}`,
        action: () => addFilter(context, `${kind}-module:${path}`),
      }));
}

/**
 * @param {Context} context
 * @param {number} label
 * @param {{ x: number, y: number }} point
 */
export function openFunctionMenu(context, label, point) {
  const name = context.profile.names[label];
  const filters = [
    { label: 'Focus on this function', action: () => addFilter(context, `focus:${name}`) },
    { label: 'Hide its stacks', action: () => addFilter(context, `hide:${name}`) },
    { label: 'Merge it into its callers', action: () => addFilter(context, `merge:${name}`) },
  ];
  if (label === Label.truncated) openMenu(point, filters, name);
  if (!hasMark(context.profile, label, Mark.code)) return;
  openMenu(
    point,
    [
      { label: 'Source and assembly', action: () => showCode(context, label) },
      { label: 'Callers and callees', action: () => go({ ...choosing(label), view: 'butterfly' }) },
      // The clipboard exists only on loopback, and in a file.
      ...(navigator.clipboard ? [{ label: 'Copy the name', action: () => navigator.clipboard.writeText(name) }] : []),
      'separator',
      ...filters,
      'separator',
      ...moduleActions(context, label),
    ],
    shortName(name),
  );
}

/**
 * The options of a table whose rows are functions.
 * @param {Context} context
 */
export function functionBehaviour(context) {
  return {
    key: (/** @type {Item} */ { label }) => label,
    isSelected: (/** @type {Item} */ { label }) => String(label) === context.state.function,
    select: (/** @type {Item} */ { label }) => selectFunction(context, label),
    open: (/** @type {Item} */ { label }) => showCode(context, label),
    menu: (/** @type {Item} */ { label }, /** @type {{ x: number, y: number }} */ point) =>
      openFunctionMenu(context, label, point),
  };
}
