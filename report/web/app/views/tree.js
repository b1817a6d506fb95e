// The call tree as a table.

import { button, el, placeholder, viewWithTools } from '../dom.js';
import { costColumns } from '../figures.js';
import { functionBehaviour, nameColumns } from '../functions.js';
import { rootBranch } from '../model/branches.js';
import { once } from '../model/cache.js';
import { searchPaths } from '../model/search.js';
import { Table, openRow } from '../widgets/table.js';
import { directionSwitch } from './direction.js';

/**
 * @typedef {import('../model/branches.js').Branch} Branch
 * @typedef {import('../widgets/table.js').Opened} Opened
 */

/** @type {Map<string, Opened>} rows stay open while the selection and the filters change */
const openedByTree = new Map();

/**
 * Opens the rows down the heaviest path, for as long as `goesOn` says.
 * @param {Branch} root
 * @param {(branch: Branch) => number} weightOf
 * @param {(branch: Branch) => boolean} goesOn
 */
function openedPath(root, weightOf, goesOn) {
  /** @type {Opened} */
  const top = new Map();
  for (let [opened, branch] = [top, root]; branch.children.length > 0;) {
    branch = branch.children.reduce((a, b) => (weightOf(b) > weightOf(a) ? b : a));
    if (!goesOn(branch)) break;
    opened = openRow(opened, branch.label);
  }
  return top;
}

/** @param {import('../context.js').Context} context */
export function treeView(context) {
  const { analysis, profile, state, file } = context;
  const root = rootBranch(analysis, !!state.invert);
  const found = state.search ? searchPaths(analysis, state.search) : undefined;
  // A search leaves the stacks that have a match or, bottom up, those that end in one. The figures stay whole.
  /** @type {(branch: Branch) => Branch[]} */
  const children = (branch) => {
    if (!found || (state.invert && branch !== root)) return branch.children;
    return branch.children.filter(({ node, label }) => (state.invert ? found.labels[label] : found.weights[node] > 0));
  };
  const opened =
    found && !state.invert
      ? openedPath(
          root,
          ({ node }) => found.weights[node] ?? 0,
          ({ label }) => !found.labels[label],
        )
      : once(openedByTree, `${state.invert}/${file.name}/${profile.version}`, () =>
          openedPath(
            root,
            ({ weight }) => weight,
            ({ weight }) => !state.invert && weight > root.weight / 2,
          ),
        );

  const columns = costColumns(context, 'total').filter(
    ({ key }) => !state.invert || (key !== 'calls' && (key !== 'self' || profile.isFlat)),
  );
  /** @type {Table<Branch>} */
  const table = new Table({
    label: 'Call tree',
    columns: [...columns, ...nameColumns(context, (label) => !!found?.labels[label])],
    rows: children(root),
    sort: `-${columns[0].key}`,
    tree: {
      children,
      hasChildren: (row) => children(row).length > 0,
      weight: (row) => row.weight,
      opened,
    },
    ...functionBehaviour(context),
  });
  return viewWithTools(
    [
      directionSwitch(state),
      button('Expand hot path', () => table.expandHotPath()),
      button('Expand all', () => table.expandAll()),
      button('Collapse all', () => {
        opened.clear();
        table.refresh();
      }),
      el('span', 'hint', 'Double-click for the code. Right-click for filters.'),
    ],
    table.entries.length > 0 ? table.element : placeholder(found ? 'No function matches.' : 'Nothing is selected.'),
  );
}
