// Costs as the views show them: in the chosen unit, as columns, and in full.

import { el } from './dom.js';
import { counted, formatCount, formatPercent, formatTime } from './format.js';

/**
 * @typedef {import('./context.js').Context} Context
 * @typedef {import('./model/analysis.js').Costs} Costs
 * @typedef {import('./model/analysis.js').Item} Item
 */

const sideEventLimit = 4;
const titleLetters = 13;

/**
 * @param {{ isTime: boolean }} event
 * @param {number} weight
 */
export function formatWeight({ isTime }, weight) {
  return isTime ? formatTime(weight) : formatCount(weight);
}

/**
 * A count of an event that is a time is in nanoseconds, as in `tally report`.
 * @param {Context['unit']} unit
 * @param {{ isTime: boolean }} event
 * @param {number} weight
 * @param {number} whole
 */
export function inUnit(unit, event, weight, whole) {
  if (unit === 'percent') return formatPercent(weight, whole);
  return unit === 'time' ? formatWeight(event, weight) : formatCount(weight);
}

/**
 * Every form at once: "12.50% ± 0.65, 1.25 s, 1,250 samples".
 * @param {Context} context
 * @param {(costs: Costs) => number} part
 */
export function inFull({ analysis }, part) {
  const { event, costs } = analysis;
  const share = formatPercent(part(costs), costs.whole);
  if (!event.sampled) return `${formatWeight(event, part(costs))} (${share})`;
  const error = analysis.samplingError(part).toFixed(2);
  const samples = counted(Math.round(analysis.sumOf(part, 0)), 'sample');
  return `${share} ± ${error}, ${formatWeight(event, part(costs))}, ${samples}`;
}

/**
 * A figure over a bar as long as its share.
 * @param {string} text
 * @param {number} share from 0 to 1
 */
export function barCell(text, share) {
  const cell = el('span', share > 0 ? 'bar' : 'bar faint', text);
  cell.style.setProperty('--share', `${100 * (share || 0)}%`);
  return cell;
}

/**
 * @param {number} letters of the longest figure
 * @param {string} title
 */
function columnWidth(letters, title) {
  return `${Math.max(letters, Math.min(title.length, titleLetters), 5) * 8 + 24}px`;
}

/**
 * @param {Context} context
 * @param {'self' | 'total'} main the figure that comes first; its error and the other events follow it
 * @returns {import('./widgets/table.js').Column<Item>[]}
 */
export function costColumns({ analysis, profile, unit }, main) {
  /** @type {(key: string, title: string, event: number, part: 'self' | 'total') => ReturnType<costColumns>[0]} */
  const column = (key, title, event, part) => {
    const costs = analysis.measure(event, 1);
    return {
      key,
      title,
      width: columnWidth(
        Math.max(inUnit(unit, profile.events[event], costs.whole, costs.whole).length, unit === 'time' ? 9 : 0),
        title,
      ),
      numeric: true,
      order: (item) => item[part](costs),
      cell: (item) =>
        barCell(inUnit(unit, profile.events[event], item[part](costs), costs.whole), item[part](costs) / costs.whole),
    };
  };
  const { event } = analysis.selection;
  const [self, total] = [column('self', 'Self', event, 'self'), column('total', 'Total', event, 'total')];
  const columns = profile.isFlat ? [self] : main === 'self' ? [self, total] : [total, self];
  if (analysis.event.sampled) {
    const error = (/** @type {Item} */ item) => analysis.samplingError(item[main]);
    columns.splice(1, 0, {
      key: 'error',
      title: '± 95%',
      width: '64px',
      numeric: true,
      order: error,
      cell: (item) =>
        el('span', { class: 'faint', title: 'Sampling error, in percentage points' }, error(item).toFixed(2)),
    });
  }
  if (profile.isExact) {
    const calls = (/** @type {Item} */ item) => item.self(analysis.calls);
    columns.push({
      key: 'calls',
      title: 'Calls',
      width: columnWidth(formatCount(analysis.calls.whole).length, 'Calls'),
      numeric: true,
      order: calls,
      cell: (item) => (calls(item) > 0 ? formatCount(calls(item)) : ''),
    });
  }
  const others = profile.events
    .map((_, index) => index)
    .filter((index) => index !== event)
    .slice(0, sideEventLimit);
  return [...columns, ...others.map((index) => column(`event${index}`, profile.events[index].name, index, main))];
}
