// One function's source beside its assembly, with its callers and callees above and the selected instruction below.

import { button, el, fill, notice, segments } from '../../dom.js';
import { baseName, counted, formatCount, formatPercent } from '../../format.js';
import { fittedName, shortName } from '../../model/names.js';
import { go, remember } from '../../state.js';
import { openMenu, pointBelow } from '../../widgets/menu.js';
import { assemblyPane, linesOf } from './assembly.js';
import { sourcePane } from './source.js';

/**
 * @typedef {import('./types.js').Heat} Heat
 * @typedef {import('./types.js').Neighbour} Neighbour
 */

const neighbourLimit = 4;
const chipLetters = 27;

/**
 * @param {string} title
 * @param {Neighbour[]} all
 * @param {Heat | undefined} heat
 */
function neighbourLinks(title, all, heat) {
  const items = all.map(({ name, module, address, costs, calls }) => {
    const figures = [heat && costs && heat.format(costs[heat.event]), calls !== undefined && counted(calls, 'call')];
    return {
      name,
      figures: figures.filter(Boolean).join(', '),
      action: () => go({ module, symbol: address === '0x0' ? name : address, at: '' }),
    };
  });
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
      items.slice(0, neighbourLimit).map(({ name, figures, action }) =>
        button([el('span', 'name', fittedName(name, chipLetters)), figures && el('span', 'faint', figures)], action, {
          class: 'chip',
          title: name,
        }),
      ),
      items.length > neighbourLimit && more,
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
          .map((place) => `${shortName(place.function)} ${baseName(place.file)}:${place.line}`)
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
 * @param {{ notes: string[], module: string, heat?: Heat, tools?: import('../../dom.js').Child }} options
 */
export function listingPanel(listing, state, { notes, module, heat, tools }) {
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

  const hasText = listing.sources.some(({ found }) => found !== null);
  const layout = ['both', 'source', 'assembly'].includes(state.layout) ? state.layout : hasText ? 'both' : 'assembly';
  (layout === 'source' ? source : assembly).element.toggleAttribute('data-main', true);
  const { self, total } = listing;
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
        heat && self && el('span', {}, el('b', {}, 'Self '), heat.format(self[heat.event])),
        heat && total && el('span', {}, el('b', {}, 'Total '), heat.format(total[heat.event])),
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
      el(
        'div',
        'figures',
        neighbourLinks('Callers', listing.callers, heat),
        neighbourLinks('Callees', listing.callees, heat),
      ),
    ),
    notes.map((note) => notice('info', note)),
    el('div', 'split', layout !== 'assembly' && source.element, layout !== 'source' && assembly.element),
    details,
  );
}
