// The code browser for a trace.

import { button, placeholder, segments } from '../../dom.js';
import { inUnit } from '../../figures.js';
import { counted } from '../../format.js';
import { choosing } from '../../functions.js';
import { analyse } from '../../model/analysis.js';
import { findCopies } from '../../model/copies.js';
import { filterKinds, onlySelects, parseFilter } from '../../model/filters.js';
import { fittedName, shortName } from '../../model/names.js';
import { Mark, hasMark } from '../../model/profile.js';
import { functionItems, neighbourItems } from '../../model/tables.js';
import { go } from '../../state.js';
import { openMenu, pointBelow } from '../../widgets/menu.js';
import { copyName, joinedListing } from './joined.js';
import { listingPanel } from './listing.js';
import { fetchListings, findSubject, missingCodeFailure } from './lookup.js';

/**
 * @typedef {import('../../context.js').Context} Context
 * @typedef {import('../../model/analysis.js').Analysis} Analysis
 * @typedef {import('../../model/copies.js').Subject} Subject
 * @typedef {import('./types.js').Heat} Heat
 */

const menuLimit = 25;
const copyLimit = 64;
const holderLetters = 24;
const unselectedNote = 'This code has no cost in the selection.';

/** @param {Context} context */
function functionMenuButton({ analysis, profile, unit }) {
  const { costs, event } = analysis;
  const items = () =>
    functionItems(analysis)
      .filter(({ label }) => hasMark(profile, label, Mark.code))
      .sort((a, b) => b.self(costs) - a.self(costs))
      .slice(0, menuLimit)
      .map(({ label, self }) => ({
        label: `${inUnit(unit, event, self(costs), costs.whole)}  ${shortName(profile.names[label])}`,
        action: () => go(choosing(label)),
      }));
  const opener = button('Go to…', () => openMenu(pointBelow(opener), items(), 'The costliest functions'), {
    'aria-haspopup': 'menu',
  });
  return opener;
}

/** @param {import('../../state.js').State} state */
function besideSwitch({ beside }) {
  return segments(
    'Events',
    [
      ['', 'All events'],
      ['none', 'One'],
    ],
    beside === 'none' ? beside : '',
    (value) => go({ beside: value }),
  );
}

/**
 * A filter that moves cost to a caller has no meaning for an instruction. An exact profile's instructions have no call
 * paths, so there none has.
 * @param {Context} context
 */
function applicableAnalysis({ profile, state }) {
  const applies = (/** @type {string} */ filter) => onlySelects(filter) && (!profile.isExact || profile.isFlat);
  const ignored = state.filters.filter((filter) => !applies(filter));
  const titles = ignored
    .map(parseFilter)
    .map(({ kind, argument }) => `${filterKinds.get(kind)?.title} ${argument}`.trim());
  return {
    analysis: analyse(profile, { ...state, filters: state.filters.filter(applies) }),
    notes: ignored.length > 0 ? [`These filters do not apply to code: ${titles.join(', ')}.`] : [],
  };
}

/**
 * @param {Analysis} analysis
 * @param {Subject} subject
 */
function itemOf(analysis, { module, name }) {
  const { labels, names } = analysis.profile;
  return functionItems(analysis).find(({ label }) => labels.module[label] === module && names[label] === name);
}

/**
 * As the butterfly view has them.
 * @param {Analysis} analysis
 * @param {Subject} subject
 * @param {'callers' | 'callees'} side
 * @param {Heat} heat
 * @returns {import('./listing.js').Link[]}
 */
function neighbourLinks(analysis, subject, side, heat) {
  const { profile, costs } = analysis;
  const { address } = profile.labels;
  const centre = itemOf(analysis, subject);
  return (centre ? neighbourItems(analysis, centre.label, side) : [])
    .filter(({ label }) => hasMark(profile, label, Mark.code))
    .map(({ label, self, total }) => ({ label, cost: total(costs), calls: profile.isExact ? self(analysis.calls) : 0 }))
    .sort((a, b) => b.cost - a.cost || b.calls - a.calls || Number(address[a.label] - address[b.label]))
    .map(({ label, cost, calls }) => ({
      name: profile.names[label],
      figures: [!profile.isFlat && heat(cost), profile.isExact && counted(calls, 'call')].filter(Boolean).join(', '),
      action: () => go(choosing(label)),
    }));
}

/**
 * Self and Total are those of the other views. There, code that is inlined into a function is not its own.
 * @param {Analysis} analysis
 * @param {Subject} subject
 * @param {number} listed the sum of its copies' costs
 * @returns {[string, number][]}
 */
function functionFigures(analysis, subject, listed) {
  const { costs, profile } = analysis;
  const item = itemOf(analysis, subject);
  /** @type {[string, number][]} */
  const figures = [['Self', item?.self(costs) ?? listed]];
  if (item && listed > item.self(costs) && profile.showsInlined) figures.push(['With inlined', listed]);
  if (item && !profile.isFlat) figures.push(['Total', item.total(costs)]);
  return figures;
}

/**
 * @param {Context} context
 * @param {Subject & { number?: number }} subject
 */
async function tracedPanel(context, subject) {
  const { state, unit } = context;
  const { analysis, notes } = applicableAnalysis(context);
  /** @type {Heat} */
  const heat = (weight) => inUnit(unit, analysis.event, weight, analysis.costs.whole);
  const sumOf = (/** @type {{ self: number }[]} */ some) => some.reduce((sum, { self }) => sum + self, 0);

  const all = findCopies(analysis, subject);
  const isSelected = all.some((copy) => copy.isSelected);
  const copies = all.filter((copy) => !isSelected || copy.isSelected || copy.number === subject.number);
  const wanted = copies.filter(({ number }, rank) => rank < copyLimit || number === subject.number);
  if (wanted.length === 0) return placeholder('The trace has no address for this function.');
  const listings = await fetchListings(
    context,
    wanted.map(({ number }) => number),
  );
  const parts = wanted.flatMap((copy) => {
    const listing = listings[copy.number];
    return listing ? [{ ...copy, listing }] : [];
  });
  if (parts.length === 0) throw missingCodeFailure();
  if (!isSelected) notes.push(unselectedNote);
  if (parts.length < copies.length) {
    const rest = heat(sumOf(copies) - sumOf(parts));
    notes.push(`Only ${parts.length} of its ${copies.length} copies are listed. The others cost ${rest}.`);
  }

  const others = analysis.profile.events.filter((event) => event !== analysis.event);
  const { listing, hottest } = joinedListing(parts, subject.name, analysis, state.beside === 'none' ? [] : others);
  const copyLinks = parts.map((part) => ({
    name: copyName(part),
    figures: heat(part.self),
    action: () => go({ at: hottest.get(part) }),
  }));
  const { holder } = copies[0];
  /** @type {Record<string, import('./listing.js').Link[]>} */
  const links = {
    Copies: parts.length > 1 ? copyLinks.filter((_, i) => !parts[i].holder) : [],
    'Inlined in': copyLinks.filter((_, i) => parts[i].holder),
    Callers: neighbourLinks(analysis, subject, 'callers', heat),
    Callees: neighbourLinks(analysis, subject, 'callees', heat),
  };
  if (holder && copies.length === 1) {
    links[`Callers of ${fittedName(holder, holderLetters)}`] = neighbourLinks(
      analysis,
      { ...subject, name: holder },
      'callers',
      heat,
    );
  }
  const asked = parts.find(({ number }) => number === subject.number);
  return listingPanel(
    listing,
    { ...state, at: state.at || (asked && hottest.get(asked)) || '' },
    {
      module: listing.module,
      heat,
      links,
      figures: functionFigures(analysis, subject, sumOf(copies)),
      tools: [functionMenuButton(context), others.length > 0 && besideSwitch(state)],
      notes: [...new Set([...notes, ...parts.flatMap((part) => part.listing.notes ?? [])])],
    },
  );
}

/** @param {Context} context */
export async function codeView(context) {
  const subject = await findSubject(context);
  if (!subject) return placeholder('Nothing is selected.');
  if (!('instructions' in subject)) return tracedPanel(context, subject);
  const notes = [unselectedNote, ...(subject.notes ?? [])];
  return listingPanel(subject, context.state, {
    module: subject.module,
    links: {},
    notes,
    tools: functionMenuButton(context),
  });
}
