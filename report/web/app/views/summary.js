// What was recorded, how far it can be trusted, and where most of it went.

import { button, card, el, facts, notice, plainTable, qualityBadge } from '../dom.js';
import { barCell, formatWeight, inUnit } from '../figures.js';
import { baseName, formatCount, formatDate, formatTime } from '../format.js';
import { choosing, swatch } from '../functions.js';
import { shortName } from '../model/names.js';
import { moduleName, threadName } from '../model/profile.js';
import { functionItems, moduleItems } from '../model/tables.js';
import { go } from '../state.js';

/** @typedef {import('../context.js').Context} Context */

const topCount = 10;

/** @param {import('../model/profile.js').Profile} profile */
function warnings({ run, events, modules }) {
  return [
    ...run.warnings.map((text) => notice('warning', text)),
    run.selection && notice('info', `This page holds only a part of the trace: ${run.selection}`),
    ...events
      .filter(({ note }) => note && !run.warnings.some((text) => text.includes(note)))
      .map(({ name, note }) => notice('info', `${name}: ${note}`)),
    ...run.notes.map((note) => notice('info', note)),
    ...modules.filter(({ hint }) => hint).map(({ path, hint }) => notice('info', `${baseName(path)}: ${hint}`)),
  ];
}

/** @param {import('../model/profile.js').Profile} profile */
function eventTable({ events, isExact }) {
  return plainTable(
    ['Event', 'Engine', 'Quality', '>Counted', '>In the trace', '>Samples', '>Period', '>Lost'],
    events.map((event) => [
      event.name,
      event.engine,
      qualityBadge(event.quality),
      event.isTime ? formatTime(Number(event.total)) : formatCount(BigInt(event.total)),
      formatWeight(event, event.recorded),
      isExact ? '–' : formatCount(event.samples),
      isExact || event.period === 0 ? '–' : formatWeight(event, event.period),
      formatCount(event.lost),
    ]),
  );
}

/**
 * @param {Context} context
 * @param {string} title
 * @param {{ weight: number, name: import('../dom.js').Child[], open: Partial<import('../state.js').State> }[]} rows
 */
function topCard({ analysis: { event, costs }, unit }, title, rows) {
  const heaviest = rows
    .filter(({ weight }) => weight > 0)
    .sort((a, b) => b.weight - a.weight)
    .slice(0, topCount);
  return card(
    title,
    heaviest.length === 0 && el('p', 'faint', 'Nothing is selected.'),
    heaviest.map(({ weight, name, open }) =>
      button(
        [barCell(inUnit(unit, event, weight, costs.whole), weight / costs.whole), el('span', 'name', name)],
        () => go(open),
        { class: 'top-row' },
      ),
    ),
  );
}

/** @param {Context} context */
function topCards(context) {
  const { analysis, profile } = context;
  const functions = functionItems(analysis)
    .map(({ label, self }) => ({ label, weight: self(analysis.costs) }))
    .sort((a, b) => b.weight - a.weight)
    .slice(0, topCount);
  return [
    topCard(
      context,
      'Functions, by their own cost',
      functions.map(({ label, weight }) => ({
        weight,
        name: [swatch(profile, label), shortName(profile.names[label])],
        open: { ...choosing(label), view: 'butterfly' },
      })),
    ),
    topCard(
      context,
      'Modules',
      moduleItems(analysis).map(({ label, self }) => ({
        weight: self(analysis.costs),
        name: [swatch(profile, label), moduleName(profile, label) || profile.names[label]],
        open: { view: 'leaf', by: 'module' },
      })),
    ),
    topCard(
      context,
      'Threads',
      [...analysis.threadWeights].map(([thread, weight]) => ({
        weight,
        name: [threadName(profile, thread)],
        open: { view: 'flame', thread: String(thread) },
      })),
    ),
  ];
}

/** @param {Context} context */
export function summaryView(context) {
  const { profile } = context;
  const { run, events } = profile;
  const kind = profile.isFlat
    ? 'exact costs, with no call paths'
    : profile.isExact
      ? 'exact costs by call path'
      : 'samples';
  return el(
    'div',
    'page',
    el('h1', 'command', run.command || context.file.name),
    warnings(profile),
    card('Events', eventTable(profile)),
    el('div', 'cards', topCards(context)),
    run.regions.length > 0 &&
      card(
        'Regions',
        plainTable(
          ['Region', '>Entries', ...events.map(({ name }) => `>${name}`)],
          run.regions.map(({ name, entries, counts }) => [
            name,
            formatCount(entries),
            ...counts.map((count) => count && formatCount(BigInt(count))),
          ]),
        ),
      ),
    el(
      'div',
      'cards',
      card(
        'Run',
        facts([
          ['holds', kind],
          ['started', run.date > 0 && formatDate(run.date)],
          ['took', run.wallTime > 0 && formatTime(run.wallTime)],
          ['exit status', run.complete && String(run.exitStatus)],
          ['recorded by', `Tally ${run.version}`],
        ]),
      ),
      run.host.length > 0 && card('Host', facts(run.host)),
      run.conditions.length > 0 && card('Conditions', facts(run.conditions)),
    ),
  );
}
