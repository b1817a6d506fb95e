// The selectors, and the filters as breadcrumbs.

import { button, el, segments, select } from '../dom.js';
import { baseName, formatTime } from '../format.js';
import { filterKinds, parseFilter } from '../model/filters.js';
import { threadName } from '../model/profile.js';
import { go, parseRange } from '../state.js';
import { openMenu, pointBelow } from '../widgets/menu.js';

/**
 * @typedef {import('../model/profile.js').Profile} Profile
 * @typedef {import('../state.js').State} State
 */

/**
 * @param {Profile} profile
 * @param {State} state
 */
function taskSelectors(profile, state) {
  const active = [...new Set(profile.series.map(({ thread }) => thread))].sort((a, b) => a - b);
  /** @type {Map<string, string>} */
  const processes = new Map([['', 'All processes']]);
  /** @type {[string, string][]} */
  const threads = [['', 'All threads']];
  for (const index of active) {
    const { pid, process } = profile.threads[index];
    processes.set(String(pid), `${process || '[unknown]'} (${pid})`);
    if (!state.process || state.process === String(pid)) threads.push([String(index), threadName(profile, index)]);
  }
  return [
    select('Process', [...processes], state.process, (process) => go({ process, thread: '' })),
    select('Thread', threads, state.thread, (thread) => go({ thread })),
  ];
}

/**
 * @param {State} state
 * @param {string} kind
 * @param {string} argument
 */
function withFilter({ filters }, kind, argument) {
  const kept = kind === 'min-percent' ? filters.filter((filter) => parseFilter(filter).kind !== kind) : filters;
  return { filters: [...kept, argument ? `${kind}:${argument}` : kind], zoom: '' };
}

/** @param {State} state */
function filterButton(state) {
  /** @type {(kind: string, title: string, subject: string) => void} */
  const ask = (kind, title, subject) => {
    const hint = subject === 'percentage' ? '0.5' : `${subject}; * matches any text`;
    const input = el('input', { 'aria-label': title, placeholder: hint, size: 28, spellcheck: 'false' });
    input.addEventListener('keydown', ({ key }) => {
      if (key === 'Enter' && input.value.trim()) go(withFilter(state, kind, input.value.trim()));
      if (key === 'Escape') go({});
    });
    opener.replaceWith(el('label', 'asking', title, input));
    input.focus();
  };
  const opener = button(
    '+ Filter',
    () =>
      openMenu(
        pointBelow(opener),
        [...filterKinds].map(([kind, { title, argument }]) => ({
          label: argument ? `${title}…` : title,
          action: () => (argument ? ask(kind, title, argument) : go(withFilter(state, kind, ''))),
        })),
      ),
    { 'aria-haspopup': 'menu' },
  );
  return opener;
}

/**
 * @param {string} title
 * @param {Partial<State>} upToHere
 * @param {Partial<State>} without
 */
function crumb(title, upToHere, without) {
  return el(
    'li',
    {},
    button(title, () => go(upToHere), { title: `${title}: click to undo the filters after it` }),
    button('×', () => go(without), { class: 'remove', 'aria-label': `Remove ${title}` }),
  );
}

/** @param {State} state */
function breadcrumbs({ filters, range }) {
  const times = parseRange(range);
  return el(
    'ol',
    { class: 'crumbs', 'aria-label': 'Filters' },
    times && crumb(`${formatTime(times[0])} to ${formatTime(times[1])}`, { filters: [] }, { range: '', span: '' }),
    filters.map((filter, index) => {
      const { kind, argument } = parseFilter(filter);
      const subject = kind.endsWith('-module') ? baseName(argument) : argument;
      const title = `${filterKinds.get(kind)?.title ?? kind} ${subject}`;
      return crumb(
        title.trim(),
        { filters: filters.slice(0, index + 1), zoom: '' },
        { filters: filters.filter((_, other) => other !== index), zoom: '' },
      );
    }),
  );
}

/**
 * It needs no analysis, so that a filter which fails can still be removed.
 * @param {Profile} profile
 * @param {State} state
 * @param {import('../context.js').Context} [context]
 */
export function toolbar(profile, state, context) {
  /** @type {[string, string][]} */
  const units = [
    ['percent', 'Percent'],
    ['count', 'Count'],
  ];
  if (context?.analysis.event.isTime) units.push(['time', 'Time']);
  return [
    select(
      'Event',
      profile.events.map(({ name }) => [name, name]),
      state.event,
      (event) => go({ event }),
    ),
    ...taskSelectors(profile, state),
    segments('Unit', units, context?.unit ?? '', (unit) => go({ unit })),
    filterButton(state),
    breadcrumbs(state),
  ];
}
