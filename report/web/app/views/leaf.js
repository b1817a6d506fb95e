// A row for each function or module, whoever called it.

import { el, placeholder, segments, viewWithTools } from '../dom.js';
import { costColumns } from '../figures.js';
import { baseName, counted } from '../format.js';
import { functionBehaviour, moduleActions, nameColumns } from '../functions.js';
import { Label, moduleName, moduleOf } from '../model/profile.js';
import { functionMatcher } from '../model/search.js';
import { functionItems, moduleItems } from '../model/tables.js';
import { go } from '../state.js';
import { openMenu } from '../widgets/menu.js';
import { Table, textColumn } from '../widgets/table.js';

/**
 * @typedef {import('../context.js').Context} Context
 * @typedef {import('../model/analysis.js').Item} Item
 */

/**
 * The items that the search and the minimum percentage leave.
 * @param {Context} context
 * @param {Item[]} items
 * @param {(item: Item) => string} nameOf
 */
export function wantedItems({ analysis, profile, state }, items, nameOf) {
  const matches = functionMatcher(profile, state.search);
  return items.filter(
    (item) =>
      (item.total(analysis.costs) >= analysis.minimum || item.label === Label.truncated) && matches(nameOf(item)),
  );
}

/** @param {Context} context */
function functionTable(context) {
  const { profile, analysis } = context;
  /** @type {(item: Item) => string} */
  const fileOf = ({ label }) => baseName(profile.strings[profile.labels.file[label]]);
  return new Table({
    label: 'Functions',
    columns: [
      ...costColumns(context, 'self'),
      ...nameColumns(context),
      textColumn('File', 'minmax(80px, 1fr)', fileOf, 'faint'),
    ],
    rows: wantedItems(context, functionItems(analysis), ({ label }) => profile.names[label]),
    sort: '-self',
    ...functionBehaviour(context),
  });
}

/** @param {Context} context */
function moduleTable(context) {
  const { profile, analysis } = context;
  /** @type {(item: Item) => string} */
  const nameOf = ({ label }) =>
    moduleName(profile, label) || (label <= Label.other ? profile.names[label] : '[unknown]');
  return new Table({
    label: 'Modules',
    columns: [
      ...costColumns(context, 'self').filter(({ key }) => key !== 'calls'),
      textColumn('Module', '1fr', nameOf, 'name'),
      textColumn('Path', '2fr', ({ label }) => moduleOf(profile, label).path, 'faint'),
    ],
    rows: wantedItems(context, moduleItems(analysis), nameOf),
    sort: '-self',
    key: ({ label }) => label,
    menu: ({ label }, point) => moduleName(profile, label) && openMenu(point, moduleActions(context, label)),
  });
}

/** @param {Context} context */
export function leafView(context) {
  const by = context.state.by === 'module' ? 'module' : '';
  const table = by ? moduleTable(context) : functionTable(context);
  return viewWithTools(
    [
      segments(
        'Group by',
        [
          ['', 'Functions'],
          ['module', 'Modules'],
        ],
        by,
        (value) => go({ by: value }),
      ),
      el('span', 'faint', counted(table.entries.length, by || 'function')),
      el('span', 'hint', by ? 'Right-click for filters.' : 'Double-click for the code. Right-click for filters.'),
    ],
    table.entries.length > 0 ? table.element : placeholder('Nothing matches the selection.'),
  );
}
