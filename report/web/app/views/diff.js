// Two traces compared, as `tally diff` does it. Counts are BigInts here, so a delta is exact at any size.

import { fetchDocument } from '../backend.js';
import { button, el, notice, placeholder, qualityBadge, segments, select, viewWithTools } from '../dom.js';
import { baseName, formatCount } from '../format.js';
import { matcher } from '../model/search.js';
import { go } from '../state.js';
import { Table, textColumn } from '../widgets/table.js';

/**
 * @typedef {{ value: bigint, quality: string, engine: string }} Figure
 * @typedef {{ old: bigint, new: bigint, name?: string, function?: string, module?: string, file?: string,
 *   line?: bigint }} Change
 * @typedef {{ name: string, old: Figure, new: Figure, functions: Change[], lines: Change[], regions: Change[],
 *   changed_functions: bigint, changed_lines: bigint }} EventDiff
 * @typedef {{ verdict: string, obstacles: string[], notes: string[], events: EventDiff[] }} Diff
 */

/** @param {string} text JSON whose numbers are all integers */
function parseExactly(text) {
  const marked = text.replace(/"(?:[^"\\]|\\.)*"|(-?\d+)/g, (all, digits) =>
    digits ? `{"integer":"${digits}"}` : all,
  );
  return JSON.parse(marked, (_, value) => (value?.integer ? BigInt(value.integer) : value));
}

/** @param {{ old: bigint, new: bigint }} change */
function deltaCell(change) {
  const delta = change.new - change.old;
  return el('span', delta > 0 ? 'worse' : delta < 0 ? 'better' : '', `${delta > 0 ? '+' : ''}${formatCount(delta)}`);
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
 */
function changeTable(rows, section) {
  /** @type {(title: string, order: (row: Change) => number, cell: (row: Change) => Node | string) => Column} */
  const figure = (title, order, cell) => ({
    key: title.toLowerCase(),
    title,
    width: '136px',
    numeric: true,
    order,
    cell,
  });
  /** @typedef {import('../widgets/table.js').Column<Change>} Column */
  /** @type {Column[]} */
  const columns = [
    figure('Delta', (row) => Math.abs(Number(row.new - row.old)), deltaCell),
    { ...figure('Change', ratioOf, (row) => formatRatio(ratioOf(row))), width: '104px' },
    figure(
      'Old',
      (row) => Number(row.old),
      (row) => formatCount(row.old),
    ),
    figure(
      'New',
      (row) => Number(row.new),
      (row) => formatCount(row.new),
    ),
    textColumn(
      section === 'regions' ? 'Region' : 'Function',
      'minmax(160px, 1fr)',
      (row) => row.name ?? row.function ?? '',
      'name',
    ),
  ];
  if (section === 'lines')
    columns.push(textColumn('Line', '220px', (row) => (row.file ? `${baseName(row.file)}:${row.line}` : '')));
  if (section !== 'regions') columns.push(textColumn('Module', '180px', (row) => baseName(row.module ?? ''), 'faint'));
  return new Table({ label: 'Changes', columns, rows, sort: '-delta' }).element;
}

/** @param {EventDiff} event */
function totals(event) {
  const change = { old: event.old.value, new: event.new.value };
  /** @type {(title: string, figure: Figure) => HTMLElement} */
  const side = (title, { value, quality, engine }) =>
    el(
      'div',
      {},
      el('div', 'faint', `${title} · ${engine} engine `, qualityBadge(quality)),
      el('strong', {}, formatCount(value)),
    );
  return el(
    'div',
    'totals',
    side('Old', event.old),
    side('New', event.new),
    el('div', {}, el('div', 'faint', 'Delta'), el('strong', {}, deltaCell(change)), ` ${formatRatio(ratioOf(change))}`),
  );
}

/** @param {import('../context.js').FileContext} context */
export async function diffView({ catalog, file, state }) {
  const traces = catalog.files.filter(({ kind }) => kind === 'trace');
  if (traces.length < 2) return placeholder('A diff needs two traces: tally view OLD NEW');
  // Traces are named oldest first. So the open one is the new side, unless it is the first.
  const position = traces.findIndex(({ name }) => name === file.name);
  const base = traces.find(({ name }) => name === state.base) ?? traces[Math.max(0, position - 1)];
  const other = !state.base && position === 0 ? traces[1] : file;
  /** @type {Diff} */
  const diff = await fetchDocument(
    'diff',
    other,
    { base: base.name, force: state.force, at: `${base.modified}` },
    parseExactly,
  );

  const event = diff.events.find(({ name }) => name === state.event) ?? diff.events.at(0);
  const section = state.section === 'lines' || state.section === 'regions' ? state.section : 'functions';
  const matches = matcher(state.search);
  const all = event?.[section] ?? [];
  const changed = section === 'regions' ? all.length : (event?.[`changed_${section}`] ?? 0);
  const rows = all.filter((row) => matches(`${row.name ?? row.function} ${row.file ?? ''}`));
  /** @type {[string, string][]} */
  const names = traces.map(({ name }) => [name, name]);
  const isRefused = diff.verdict === 'not_comparable';
  return viewWithTools(
    [
      select('Old trace', names, base.name, (name) => go({ base: name, file: other.name })),
      '→',
      select('New trace', names, other.name, (name) => go({ base: base.name, file: name })),
      event &&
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
      changed > all.length &&
        el('span', 'hint', `The largest ${formatCount(all.length)} of ${formatCount(changed)} changes`),
    ],
    diff.obstacles.map((text) =>
      notice(
        'warning',
        `Not comparable: ${text} `,
        isRefused && button('Compare anyway', () => go({ force: '1' }), { class: 'link' }),
      ),
    ),
    diff.notes.map((text) => notice('info', text)),
    event && totals(event),
    rows.length > 0
      ? changeTable(rows, section)
      : !isRefused && placeholder(all.length > 0 ? 'Nothing matches.' : 'No change.'),
  );
}
