// The recorded events one by one, each with its stack.

import { button, el, fill, placeholder, segments, viewWithTools } from '../dom.js';
import { formatWeight } from '../figures.js';
import { baseName, counted, formatCount, formatTime } from '../format.js';
import { showCode } from '../functions.js';
import { eventsInOrder, pageSize, wantedStacks } from '../model/events.js';
import { shortName } from '../model/names.js';
import { rootNode } from '../model/paths.js';
import { framesOf, threadName, valuesOf } from '../model/profile.js';
import { lineMatcher, matcher } from '../model/search.js';
import { go, rememberRow } from '../state.js';
import { Table, numberColumn, textColumn, wantedSort } from '../widgets/table.js';

/**
 * @typedef {import('../context.js').Context} Context
 * @typedef {import('../model/events.js').Row} Row
 */

/**
 * @param {Context} context
 * @param {Row} row
 */
function stackPane({ profile, state }, { index, series }) {
  const { rows, truncated } = framesOf(profile, profile.samples.place[index]);
  const [matches, matchesLine] = [matcher(state.search), lineMatcher(state.search)];
  const values = valuesOf(profile, index);
  return [
    values !== '' && el('h2', {}, 'Values'),
    values !== '' && el('p', { class: 'values', 'aria-label': 'Values' }, values),
    el('h2', {}, `Stack at ${formatTime(profile.samples.time[index], 6)} in ${threadName(profile, series.thread)}`),
    el(
      'ol',
      { 'aria-label': 'Stack' },
      rows.map(({ name, file, line, module, address, inlined }) =>
        el(
          'li',
          {},
          button(
            el(
              state.search && (matches(name) || matchesLine?.(file, line)) ? 'mark' : 'span',
              { title: name },
              shortName(name) || address,
            ),
            () => go({ view: 'code', module, symbol: name || address, at: address }),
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

/**
 * @param {Context} context
 * @param {number[]} events those that are listed
 * @returns {import('../widgets/table.js').Column<Row>[]}
 */
function eventColumns({ analysis, profile }, events) {
  const { time, weight, place, cpu, detail, extra } = profile.samples;
  const { tick, valueText } = profile.extras;
  const { label, parent, ofPlace } = analysis.paths;
  const nameOf = (/** @type {number} */ node) => (node === rootNode ? '' : profile.names[label[node]]);
  const threads = profile.threads.map((_, index) => threadName(profile, index));
  /** @type {(import('../widgets/table.js').Column<Row> | false)[]} */
  const columns = [
    numberColumn(
      'Time',
      '120px',
      ({ index }) => time[index],
      (value) => formatTime(value, 6),
    ),
    tick.some((each) => each >= 0) &&
      numberColumn(
        'Tick',
        '110px',
        ({ index }) => tick[extra[index]],
        (value) => (value < 0 ? '' : String(value)),
      ),
    events.length > 1 && textColumn('Event', 'minmax(110px, 1fr)', ({ series }) => profile.events[series.event].name),
    textColumn(
      'Thread',
      'minmax(130px, 1fr)',
      ({ series }) => threads[series.thread] + (series.blocked ? ', blocked' : ''),
    ),
    profile.series.some(({ begin }) => cpu[begin] >= 0) &&
      numberColumn(
        'CPU',
        '52px',
        ({ index }) => cpu[index],
        (value) => (value < 0 ? '' : String(value)),
      ),
    {
      ...numberColumn('Weight', '80px', ({ index }) => weight[index], String),
      cell: ({ index, series }) => formatWeight(profile.events[series.event], weight[index]),
    },
    textColumn('Function', 'minmax(110px, 2fr)', ({ index }) => nameOf(ofPlace[place[index]]), 'name'),
    textColumn('Caller', 'minmax(110px, 2fr)', ({ index }) => nameOf(parent[ofPlace[place[index]]]), 'name'),
    detail.length > 0 &&
      textColumn('Data', 'minmax(100px, 2fr)', ({ index }) => profile.details[detail[index]], 'name'),
    valueText.length > 0 && textColumn('Values', 'minmax(160px, 4fr)', ({ index }) => valuesOf(profile, index), 'name'),
  ];
  return columns.filter((column) => column !== false);
}

/**
 * @param {number} page
 * @param {number} count of the events on all pages
 * @param {string} sort
 */
function pager(page, count, sort) {
  if (count <= pageSize) return [el('span', {}, counted(count, 'event'))];
  const byTime = ['Earlier events', 'Later events'];
  const [back, on] = { time: byTime, '-time': byTime.toReversed() }[sort] ?? ['Previous events', 'Next events'];
  const last = Math.min(count, (page + 1) * pageSize);
  return [
    el('span', {}, `${formatCount(page * pageSize + 1)} to ${formatCount(last)} of ${counted(count, 'event')}`),
    button(back, () => go({ page: String(page - 1) }), { disabled: page === 0 }),
    button(on, () => go({ page: String(page + 1) }), { disabled: last === count }),
  ];
}

/** @param {Context} context */
export function eventsView(context) {
  const { analysis, profile, state } = context;
  if (profile.isExact)
    return placeholder('An exact profile holds sums, not single events. Record without --exact to list them.');
  // An event with no period is only read at the samples of another.
  const chosen = analysis.selection.event;
  const all = [...profile.events.keys()].filter((event) => event === chosen || profile.events[event].period !== 0);
  const kinds = state.kinds || (state.event ? 'one' : 'all');
  const events = kinds === 'one' ? [chosen] : all;
  const columns = eventColumns(context, events);
  const sort = wantedSort(columns, 'time');
  const { rows, count, page } = eventsInOrder(
    events.flatMap((event) => analysis.selection.series(event)),
    profile,
    wantedStacks(analysis, state.search),
    { value: columns.slice(1).find(({ key }) => key === sort.replace(/^-/, ''))?.order, isDescending: sort[0] === '-' },
    /^\d+$/.test(state.page) ? Number(state.page) : 0,
  );
  const tools = [
    all.length > 1 &&
      segments(
        'Kinds of event',
        [
          ['all', 'All events'],
          ['one', `Only ${analysis.event.name}`],
        ],
        kinds,
        (value) => go({ kinds: value }),
      ),
    ...pager(page, count, sort),
  ];
  if (count === 0) return viewWithTools(tools, placeholder('No event matches the selection.'));

  const stack = el('div', 'stack');
  /** @type {Table<Row>} */
  const table = new Table({
    label: 'Events',
    columns,
    rows,
    sort,
    resort: (wanted) => {
      rememberRow('Events');
      go({ sort: wanted });
    },
    key: ({ index }) => index,
    select: (row) => fill(stack, stackPane(context, row)),
    open: ({ index }) => showCode(context, analysis.paths.label[analysis.paths.ofPlace[profile.samples.place[index]]]),
  });
  table.rows.selected = Math.max(0, table.rows.selected);
  fill(stack, stackPane(context, rows[table.rows.selected]));
  return viewWithTools(tools, el('div', 'split events', table.element, stack));
}
