// One function between its callers and its callees, beside the list from which to choose it.

import { button, el, fill, placeholder } from '../dom.js';
import { costColumns, inFull } from '../figures.js';
import {
  choosing,
  chosenFunction,
  functionBehaviour,
  nameColumns,
  placeOf,
  selectFunction,
  showCode,
} from '../functions.js';
import { shortName } from '../model/names.js';
import { functionItems, neighbourItems } from '../model/tables.js';
import { go } from '../state.js';
import { Table } from '../widgets/table.js';
import { wantedItems } from './leaf.js';

/**
 * @typedef {import('../context.js').Context} Context
 * @typedef {import('../model/analysis.js').Item} Item
 */

/**
 * @param {Context} context
 * @param {Item} centre
 * @param {'callers' | 'callees'} side
 */
function wing(context, centre, side) {
  const { analysis, profile } = context;
  const title = side === 'callers' ? 'Callers' : 'Callees';
  const rows = neighbourItems(analysis, centre.label, side);
  const [name, module] = nameColumns(context);
  const costs = costColumns(context, 'total').filter(({ key }) =>
    profile.isFlat ? key === 'calls' : !key.startsWith('event'),
  );
  if (rows.length === 0) return placeholder(`No ${side}.`);
  return new Table({
    label: title,
    columns: [...costs, { ...name, title }, module],
    rows,
    sort: `-${costs[0].key}`,
    secondary: true,
    key: ({ label }) => label,
    menu: functionBehaviour(context).menu,
    open: ({ label }) => go(choosing(label)),
  }).element;
}

/**
 * @param {Context} context
 * @param {Item} centre
 */
function wings(context, centre) {
  const { profile } = context;
  return [
    wing(context, centre, 'callers'),
    el(
      'div',
      'centre',
      el(
        'div',
        'centre-title',
        el('h2', { title: profile.names[centre.label] }, shortName(profile.names[centre.label])),
        button('Source and assembly', () => showCode(context, centre.label)),
      ),
      el('div', 'faint', placeOf(profile, centre.label)),
      el(
        'div',
        'figures',
        !profile.isFlat && el('span', {}, el('b', {}, 'Total '), inFull(context, centre.total)),
        el('span', {}, el('b', {}, 'Self '), inFull(context, centre.self)),
      ),
    ),
    wing(context, centre, 'callees'),
  ];
}

/** @param {Context} context */
export function butterflyView(context) {
  const { analysis, profile } = context;
  const centre = chosenFunction(context);
  if (!centre) return placeholder('Nothing is selected.');
  const detail = el('div', 'wings', wings(context, centre));
  const costs = costColumns(context, 'total').filter(({ key }) => key === 'self' || key === 'total');
  const list = new Table({
    label: 'Functions',
    columns: [...costs, nameColumns(context)[0]],
    rows: wantedItems(context, functionItems(analysis), ({ label }) => profile.names[label]),
    sort: `-${costs[0].key}`,
    ...functionBehaviour(context),
    isSelected: ({ label }) => label === centre.label,
    select: (item) => {
      selectFunction(context, item.label);
      fill(detail, wings(context, item));
    },
  });
  return el('div', 'split butterfly', list.element, detail);
}
