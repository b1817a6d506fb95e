// Two traces compared, as `tally diff` does it. Counts are BigInts here, so a delta is exact at any size.

import { failureNotice, fetchDocument } from '../backend.js';
import { button, el, foldedNotes, notice, placeholder, qualityBadge, segments, select, viewWithTools } from '../dom.js';
import { baseName, formatCount, formatDate, formatTime } from '../format.js';
import { library } from '../library.js';
import { lineMatcher, matcher } from '../model/search.js';
import { go, openFile } from '../state.js';
import { Table, textColumn } from '../widgets/table.js';
import { lineKey } from './code/types.js';

/**
 * @typedef {{ value: bigint, quality: string, engine: string }} Figure
 * @typedef {{ old: bigint, new: bigint, name?: string, function?: string, module?: string, file?: string,
 *   line?: bigint }} Change
 * @typedef {{ name: string, old: Figure, new: Figure, functions: Change[], lines: Change[], regions: Change[],
 *   changed_functions: bigint, changed_lines: bigint }} EventDiff
 * @typedef {{ verdict: string, obstacles: string[], notes: string[], events: EventDiff[] }} Diff
 * @typedef {import('../backend.js').FileEntry} FileEntry
 * @typedef {{ old: FileEntry, new: FileEntry }} Sides
 * @typedef {(value: bigint) => string} Format
 */

/** @param {Response} response JSON whose numbers are all integers */
async function parseExactly(response) {
  const marked = (await response.text()).replace(/"(?:[^"\\]|\\.)*"|(-?\d+)/g, (all, digits) =>
    digits ? `{"integer":"${digits}"}` : all,
  );
  return JSON.parse(marked, (_, value) => (value?.integer ? BigInt(value.integer) : value));
}

/**
 * @param {{ old: bigint, new: bigint }} change
 * @param {Format} format
 */
function deltaCell(change, format) {
  const delta = change.new - change.old;
  return el('span', delta > 0 ? 'worse' : delta < 0 ? 'better' : '', `${delta > 0 ? '+' : ''}${format(delta)}`);
}

/** @param {{ old: bigint, new: bigint }} change */
function ratioOf(change) {
  return change.new === change.old ? 0 : (100 * Number(change.new - change.old)) / Number(change.old);
}

/** @param {number} percent */
function formatRatio(percent) {
  if (percent === Infinity) return 'new';
  const digits = percent !== 0 && Math.abs(percent) < 0.01 ? percent.toPrecision(2) : percent.toFixed(2);
  return `${percent > 0 ? '+' : ''}${digits}%`;
}

/**
 * @param {Change[]} rows
 * @param {string} section
 * @param {Format} format
 * @param {(row: Change) => void} open
 */
function changeTable(rows, section, format, open) {
  /** @type {(title: string, order: (row: Change) => number, cell: (row: Change) => Node | string) => Column} */
  const figure = (title, order, cell) => ({
    key: title.toLowerCase(),
    title,
    width: 'minmax(104px, 136px)',
    numeric: true,
    order,
    cell,
  });
  /** @typedef {import('../widgets/table.js').Column<Change>} Column */
  /** @type {Column[]} */
  const columns = [
    figure(
      'Delta',
      (row) => Math.abs(Number(row.new - row.old)),
      (row) => deltaCell(row, format),
    ),
    { ...figure('Change', ratioOf, (row) => formatRatio(ratioOf(row))), width: '88px' },
    figure(
      'Old',
      (row) => Number(row.old),
      (row) => format(row.old),
    ),
    figure(
      'New',
      (row) => Number(row.new),
      (row) => format(row.new),
    ),
    textColumn(
      section === 'regions' ? 'Region' : 'Function',
      'minmax(160px, 3fr)',
      (row) => row.name ?? row.function ?? '',
      'name',
    ),
  ];
  if (section === 'lines')
    columns.push(
      textColumn('Line', 'minmax(110px, 1fr)', (row) => (row.file ? `${baseName(row.file)}:${row.line}` : '')),
    );
  if (section !== 'regions')
    columns.push(textColumn('Module', 'minmax(80px, 1fr)', (row) => baseName(row.module ?? ''), 'faint'));
  const key = (/** @type {Change} */ row) => [row.name, row.function, row.module, row.file, row.line].join('\n');
  return new Table({ label: 'Changes', columns, rows, sort: '-delta', key, open }).element;
}

/**
 * @param {EventDiff} event
 * @param {Format} format
 */
function totals(event, format) {
  const change = { old: event.old.value, new: event.new.value };
  /** @type {(title: string, figure: Figure) => HTMLElement} */
  const side = (title, { value, quality, engine }) =>
    el(
      'div',
      {},
      el('div', 'faint', `${title} · ${engine} engine `, qualityBadge(quality)),
      el('strong', {}, format(value)),
    );
  return el(
    'div',
    'totals',
    side('Old', event.old),
    side('New', event.new),
    el(
      'div',
      {},
      el('div', 'faint', 'Delta'),
      el('strong', {}, deltaCell(change, format)),
      ` ${formatRatio(ratioOf(change))}`,
    ),
  );
}

/**
 * Traces are listed oldest first. So the open one is the new side, unless it is the first.
 * @param {FileEntry[]} traces
 * @param {import('../context.js').FileContext} context
 * @returns {Sides}
 */
function chosenSides(traces, { file, state }) {
  const position = traces.indexOf(file);
  const base = traces.find(({ name }) => name === state.base);
  if (base) return { old: base, new: file };
  return position === 0 ? { old: file, new: traces[1] } : { old: traces[position - 1], new: file };
}

/**
 * @param {FileEntry[]} traces
 * @param {Sides} sides
 * @param {import('../state.js').State} state
 */
function traceSelectors(traces, sides, { section, search }) {
  /** @type {(older: string, newer: string) => void} */
  const compare = (older, newer) => openFile(newer, { view: 'diff', base: older, force: '', section, search });
  /** @type {[string, string][]} */
  const names = traces.map(({ name }) => [name, name]);
  /** @type {(title: string, side: FileEntry, choose: (name: string) => void) => HTMLElement} */
  const selector = (title, { name, recorded }, choose) =>
    el(
      'label',
      { class: 'asking', title: `Recorded ${formatDate(recorded)}` },
      title,
      select(`${title} trace`, names, name, choose),
    );
  return [
    selector('Old', sides.old, (name) => compare(name, sides.new.name)),
    button('⇄', () => compare(sides.new.name, sides.old.name), { 'aria-label': 'Swap', title: 'Swap the two' }),
    selector('New', sides.new, (name) => compare(sides.old.name, name)),
  ];
}

/**
 * A function matches a search for one of its lines, too.
 * @param {EventDiff} event
 * @param {'functions' | 'lines' | 'regions'} section
 * @param {string} search
 */
function matchingChanges(event, section, search) {
  const [matches, matchesLine] = [matcher(search), lineMatcher(search)];
  const atLine = event.lines.filter(({ file = '', line }) => matchesLine?.(file, Number(line)));
  /** @type {(row: Change) => boolean} */
  const isAtLine = (row) =>
    atLine.some((each) => (section === 'lines' ? each === row : each.function === row.function));
  return event[section].filter((row) => matches(`${row.name ?? row.function} ${row.file ?? ''}`) || isAtLine(row));
}

/**
 * Shows the code of a row, in the new trace unless only the old one ran it.
 * @param {Change} row
 * @param {Sides} sides
 * @param {string} event
 */
function openChange({ function: name, module = '', file, line, new: cost }, sides, event) {
  if (!name) return;
  const unfiltered = { event, process: '', thread: '', range: '', span: '', filters: [], search: '', sort: '' };
  const place =
    name === '[unknown]'
      ? { view: 'leaf', by: '', search: `${baseName(module)}+` }
      : { view: 'code', symbol: name, module, at: file ? lineKey(file, Number(line)) : '' };
  openFile((cost > 0 ? sides.new : sides.old).name, { ...unfiltered, ...place });
}

/**
 * @param {Diff} diff
 * @param {Sides} sides
 */
function diffNotices(diff, sides) {
  const canForce = diff.verdict === 'not_comparable' && diff.events.length > 0;
  return [
    sides.old.recorded > sides.new.recorded &&
      notice('warning', `The old trace, ${sides.old.name}, was recorded after the new one. ⇄ swaps them.`),
    diff.obstacles.length > 0 &&
      notice(
        'warning',
        `Not comparable: ${diff.obstacles.join('; ')}. `,
        canForce && button('Compare anyway', () => go({ force: '1' }), { class: 'link' }),
      ),
    ...foldedNotes(diff.notes),
  ];
}

/** @param {import('../context.js').FileContext} context */
export async function diffView(context) {
  const { catalog, profile, state } = context;
  const traces = catalog.files.filter(({ kind }) => kind === 'trace');
  if (traces.length < 2) return placeholder('A diff needs two traces: tally view OLD NEW');
  const sides = chosenSides(traces, context);
  for (const { name, version } of [sides.old, sides.new]) library.shown.set(name, version);
  const selectors = traceSelectors(traces, sides, state);
  /** @type {Diff} */
  let diff;
  try {
    const query = { base: sides.old.name, force: state.force, version: sides.old.version };
    diff = await fetchDocument('diff', sides.new, query, parseExactly);
  } catch (error) {
    return viewWithTools(selectors, failureNotice(error));
  }
  const event = diff.events.find(({ name }) => name === state.event) ?? diff.events.at(0);
  if (!event) {
    const advice = 'These traces have no event in common. Choose another above, or record both with the same events.';
    return viewWithTools(selectors, diffNotices(diff, sides), placeholder(advice));
  }

  const isTime = profile?.events.some((each) => each.name === event.name && each.isTime);
  /** @type {Format} */
  const format = isTime ? (value) => formatTime(Number(value)) : formatCount;
  const section = state.section === 'lines' || state.section === 'regions' ? state.section : 'functions';
  const listed = event[section].length;
  const changed = section === 'regions' ? listed : event[`changed_${section}`];
  const rows = matchingChanges(event, section, state.search);
  return viewWithTools(
    [
      ...selectors,
      select(
        'Event',
        diff.events.map(({ name }) => [name, name]),
        event.name,
        (name) => go({ event: name }),
      ),
      segments(
        'Compare by',
        [
          ['functions', 'Functions'],
          ['lines', 'Lines'],
          ['regions', 'Regions'],
        ],
        section,
        (value) => go({ section: value }),
      ),
      changed > listed && el('span', 'faint', `The largest ${formatCount(listed)} of ${formatCount(changed)} changes`),
    ],
    diffNotices(diff, sides),
    totals(event, format),
    rows.length > 0
      ? changeTable(rows, section, format, (row) => openChange(row, sides, event.name))
      : diff.verdict !== 'not_comparable' && placeholder(listed > 0 ? 'Nothing matches.' : 'No change.'),
  );
}
