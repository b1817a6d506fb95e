// The recorded events one by one, each with its stack.

import { button, el, fill, placeholder, viewWithTools } from '../dom.js';
import { formatWeight } from '../figures.js';
import { baseName, counted, formatCount, formatTime } from '../format.js';
import { showCode } from '../functions.js';
import { shortName } from '../model/names.js';
import { noNode, rootNode } from '../model/paths.js';
import { framesOf, threadName } from '../model/profile.js';
import { matcher, searchPaths } from '../model/search.js';
import { firstAtOrAfter } from '../model/selection.js';
import { go } from '../state.js';
import { Table, numberColumn, textColumn } from '../widgets/table.js';

/**
 * @typedef {import('../context.js').Context} Context
 * @typedef {{ index: number, series: import('../model/profile.js').Series }} Row
 */

const pageSize = 10_000;

/**
 * The earliest of the selected events, and the time at which the rest begin.
 * @param {Context} context
 */
function earliestEvents({ analysis, profile, state }) {
  const { time, place } = profile.samples;
  const { ofPlace } = analysis.paths;
  const isFound = state.search ? searchPaths(analysis, state.search).isBelowMatch : undefined;
  const all = analysis.selection.series(analysis.selection.event);
  /** @type {Row[]} */
  let rows = [];
  let rest = Infinity;
  const trim = () => {
    rows.sort((a, b) => time[a.index] - time[b.index]);
    // Events with one time stay together, since the next page starts at a time.
    const end = rows.findIndex(({ index }, i) => i >= pageSize && time[index] > time[rows[i - 1].index]);
    if (end < 0) return;
    rest = time[rows[end].index];
    rows = rows.slice(0, end);
  };
  for (const series of all) {
    const end = firstAtOrAfter(time, series.begin, series.end, rest);
    for (let index = series.begin, taken = 0; index < end; index++) {
      const node = ofPlace[place[index]];
      if (node === noNode || (isFound && !isFound[node])) continue;
      rows.push({ index, series });
      if (++taken > pageSize && time[index] > time[rows[rows.length - 2].index]) break;
    }
    if (rows.length > 2 * pageSize) trim();
  }
  trim();
  return { rows, rest };
}

/**
 * @param {Context} context
 * @param {Row} row
 */
function stackPane({ profile, state }, { index, series }) {
  const { rows, truncated } = framesOf(profile, profile.samples.place[index]);
  const matches = matcher(state.search);
  return [
    el('h2', {}, `Stack at ${formatTime(profile.samples.time[index], 6)} in ${threadName(profile, series.thread)}`),
    el(
      'ol',
      { 'aria-label': 'Stack' },
      rows.map(({ name, file, line, module, address, inlined }) =>
        el(
          'li',
          {},
          button(
            el(state.search && matches(name) ? 'mark' : 'span', { title: name }, shortName(name) || address),
            () => go({ view: 'code', module, symbol: address, at: address }),
            { class: 'link name' },
          ),
          inlined && el('span', 'tag', 'inlined'),
          el(
            'div',
            { class: 'faint', title: file },
            file && `${baseName(file)}:${line} · `,
            `${baseName(module)} ${address}`,
          ),
        ),
      ),
      truncated && el('li', 'alarm', '[truncated]: the outer frames were not found'),
    ),
  ];
}

/** @param {Context} context */
export function eventsView(context) {
  const { analysis, profile } = context;
  if (profile.isExact)
    return placeholder('An exact profile holds sums, not single events. Record without --exact to list them.');
  const { time, weight, place, cpu, detail } = profile.samples;
  const { rows, rest } = earliestEvents(context);
  if (rows.length === 0) return placeholder('No event matches the selection.');

  const { label, parent, ofPlace } = analysis.paths;
  const nodeOf = (/** @type {Row} */ { index }) => ofPlace[place[index]];
  const nameOf = (/** @type {number} */ node) => (node === rootNode ? '' : profile.names[label[node]]);
  const stack = el('div', 'stack', stackPane(context, rows[0]));
  const cpuColumn = numberColumn(
    'CPU',
    '52px',
    (/** @type {Row} */ { index }) => cpu[index],
    (value) => (value < 0 ? '' : String(value)),
  );
  /** @type {import('../widgets/table.js').Column<Row>[]} */
  const columns = [
    numberColumn(
      'Time',
      '132px',
      ({ index }) => time[index],
      (value) => formatTime(value, 6),
    ),
    textColumn(
      'Thread',
      '160px',
      ({ series }) => threadName(profile, series.thread) + (series.blocked ? ', blocked' : ''),
    ),
    ...(rows.some(({ index }) => cpu[index] >= 0) ? [cpuColumn] : []),
    numberColumn(
      'Weight',
      '88px',
      ({ index }) => weight[index],
      (value) => formatWeight(analysis.event, value),
    ),
    textColumn('Function', 'minmax(120px, 1fr)', (row) => nameOf(nodeOf(row)), 'name'),
    textColumn('Caller', 'minmax(120px, 1fr)', (row) => nameOf(parent[nodeOf(row)]), 'name'),
  ];
  if (detail.length > 0) columns.push(textColumn('Data', '1fr', ({ index }) => profile.details[detail[index]], 'name'));
  const table = new Table({
    label: 'Events',
    columns,
    rows,
    sort: 'time',
    isSelected: (row) => row === rows[0],
    select: (row) => fill(stack, stackPane(context, row)),
    open: (row) => showCode(context, label[nodeOf(row)]),
  });
  const later = () => go({ range: `${rest}-${analysis.selection.range?.[1] ?? profile.duration}` });
  return viewWithTools(
    rest === Infinity
      ? [el('span', {}, counted(rows.length, 'event'))]
      : [el('span', {}, `The first ${formatCount(rows.length)} events`), button('Later events', later)],
    el('div', 'split events', table.element, stack),
  );
}
