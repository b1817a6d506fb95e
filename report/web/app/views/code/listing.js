// One function's source beside its assembly, with its callers and callees above and the selected instruction below.

import { button, el, fill, foldedNotes, qualityBadge, segments } from '../../dom.js';
import { formatWeight } from '../../figures.js';
import { baseName, counted, formatCount, formatPercent } from '../../format.js';
import { fittedName, shortName } from '../../model/names.js';
import { go, remember } from '../../state.js';
import { openMenu, pointBelow } from '../../widgets/menu.js';
import { assemblyPane, linesOf } from './assembly.js';
import { sourcePane } from './source.js';

/**
 * @typedef {import('./types.js').Heat} Heat
 * @typedef {{ name: string, figures: string, action: () => void }} Link
 */

const linkLimit = 4;
const chipLetters = 27;

/**
 * @param {string} title
 * @param {Link[]} items
 */
function linkGroup(title, items) {
  const more = button(
    `all ${items.length}…`,
    () =>
      openMenu(
        pointBelow(more),
        items.map(({ name, figures, action }) => ({ label: `${shortName(name)}  ${figures}`, action })),
      ),
    { class: 'link' },
  );
  return (
    items.length > 0 &&
    el(
      'div',
      { class: 'neighbours', role: 'group', 'aria-label': title },
      el('span', 'faint', title),
      items.slice(0, linkLimit).map(({ name, figures, action }) =>
        button([el('span', 'name', fittedName(name, chipLetters)), figures && el('span', 'faint', figures)], action, {
          class: 'chip',
          title: name,
        }),
      ),
      items.length > linkLimit && more,
    )
  );
}

/**
 * The sum of each other event over the listing.
 * @param {import('./types.js').Listing} listing
 */
function besideFigures({ instructions, beside = [] }) {
  const sumOf = (/** @type {number} */ i) => instructions.reduce((sum, each) => sum + (each.beside?.[i] ?? 0), 0);
  return (
    beside.length > 0 &&
    el(
      'div',
      { class: 'figures', role: 'group', 'aria-label': 'Other events' },
      beside.map((event, i) =>
        el('span', {}, el('b', {}, `${event.name} `), `${formatWeight(event, sumOf(i))} `, qualityBadge(event.quality)),
      ),
    )
  );
}

/** @param {import('./types.js').Instruction} instruction */
function instructionDetails({ address, frames, executions, taken, kind, reads, writes, hints }) {
  return [
    el(
      'div',
      'figures',
      el('b', 'name', address),
      el(
        'span',
        {},
        frames
          .map((place) => shortName(place.function) + (place.file && ` ${baseName(place.file)}:${place.line}`))
          .join(' inlined in '),
      ),
      executions !== undefined && el('span', {}, `executed ${counted(executions, 'time')}`),
      kind === 'branch' &&
        !!executions &&
        taken !== undefined &&
        el('span', {}, `taken ${formatCount(taken)} (${formatPercent(taken, executions)})`),
      reads.length > 0 &&
        el(
          'span',
          { class: 'key feeds', title: 'The instructions that wrote these have this colour' },
          `reads ${reads.join(' ')}`,
        ),
      writes.length > 0 &&
        el(
          'span',
          { class: 'key uses', title: 'The instructions that read these have this colour' },
          `writes ${writes.join(' ')}`,
        ),
    ),
    ...hints.map(({ id, text }) => el('div', {}, el('span', 'tag advice', id), ` ${text}`)),
  ];
}

/**
 * @param {import('./types.js').Listing} listing
 * @param {import('../../state.js').State} state
 * @param {object} options
 * @param {string[]} options.notes
 * @param {string} options.module the one in which a branch's target is looked up
 * @param {Record<string, Link[]>} options.links groups of them, by title
 * @param {Heat} [options.heat]
 * @param {[string, number][]} [options.figures] the costs of the whole function
 * @param {import('../../dom.js').Child | import('../../dom.js').Child[]} [options.tools]
 */
export function listingPanel(listing, state, { notes, module, links, heat, figures = [], tools }) {
  const details = el('div', { class: 'details', role: 'status' });
  /** @param {import('./types.js').Instruction} instruction */
  const describe = (instruction) => {
    fill(details, instructionDetails(instruction));
    source.show(linesOf(instruction));
  };
  const source = sourcePane(listing, heat, (key) => {
    details.replaceChildren();
    assembly.showLine(key);
  });
  const assembly = assemblyPane(
    listing,
    heat,
    (instruction) => {
      remember({ at: instruction.address });
      describe(instruction);
    },
    ({ target }, isInside) => go(isInside ? { at: target } : { module, symbol: target, at: '' }),
  );
  const first = assembly.start(state.at);
  if (first) describe(first);

  const hasText = !!listing.sources[0]?.found;
  const layout = ['both', 'source', 'assembly'].includes(state.layout) ? state.layout : hasText ? 'both' : 'assembly';
  const isWide = (listing.beside?.length ?? 0) > 1;
  (layout === 'source' ? source : assembly).element.toggleAttribute('data-main', true);
  return el(
    'div',
    'view',
    el(
      'div',
      'listing-head',
      el(
        'div',
        'centre-title',
        el('h2', { title: listing.name }, shortName(listing.name)),
        el('span', 'faint', `${baseName(listing.module)} · ${counted(listing.size, 'byte')}`),
        figures.map(([title, weight]) => el('span', {}, el('b', {}, `${title} `), heat?.(weight))),
        el('span', 'spacer'),
        tools,
        segments(
          'Layout',
          [
            ['source', 'Source'],
            ['both', 'Both'],
            ['assembly', 'Assembly'],
          ],
          layout,
          (value) => go({ layout: value }),
        ),
      ),
      besideFigures(listing),
      el(
        'div',
        'figures',
        Object.entries(links).map(([title, items]) => linkGroup(title, items)),
      ),
    ),
    foldedNotes(notes),
    el(
      'div',
      `split panes${isWide ? ' stacked' : ''}`,
      layout !== 'assembly' && source.element,
      layout !== 'source' && assembly.element,
    ),
    details,
  );
}
