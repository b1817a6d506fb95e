// An ELF file by itself, as `tally inspect` shows it: its symbols, and the code or bytes of one.

import { failureNotice, fetchDocument, request } from '../backend.js';
import { el, facts, fill, notice, placeholder, segments, select } from '../dom.js';
import { counted, formatAddress, formatCount } from '../format.js';
import { matcher } from '../model/search.js';
import { currentState, go, remember, withoutAddresses } from '../state.js';
import { Table, numberColumn, textColumn } from '../widgets/table.js';
import { listingPanel } from './code/listing.js';
import { instructionAt, parseAddress } from './code/types.js';

/**
 * @typedef {{ name: string, linkage_name: string, address?: string, size?: number, section?: string, library?: string,
 *   version: string }} Symbol
 * @typedef {{ name: string, address: string, size: number, section: string, bytes: string,
 *   thread_local: boolean }} Variable
 * @typedef {object} Contents
 * @property {{ path: string, architecture: string, build_id: string, entry: string, has_symbol_table: boolean,
 *   has_debug_info: boolean, debug_file: string, debug_hint: string }} file
 * @property {Symbol[]} code
 * @property {Symbol[]} data
 * @property {Symbol[]} imports
 * @property {Symbol[]} labels
 * @property {string[]} notes
 */

const sections = /** @type {const} */ (['code', 'data', 'imports', 'labels']);
const bytesPerLine = 16;

/** @param {Variable} variable */
function variablePanel({ name, address, size, section, bytes, thread_local: isThreadLocal }) {
  const values = bytes.match(/../g) ?? [];
  const lines = [];
  for (let offset = 0; offset < values.length; offset += bytesPerLine) {
    const part = values.slice(offset, offset + bytesPerLine);
    const text = String.fromCharCode(...part.map((value) => parseInt(value, 16))).replace(/[^ -~]/g, '.');
    lines.push(
      `${formatAddress(BigInt(address) + BigInt(offset))}  ${part.join(' ').padEnd(3 * bytesPerLine)} ${text}`,
    );
  }
  const description = isThreadLocal
    ? `Thread-local: ${counted(size, 'byte')} at offset ${address} of each thread's block`
    : size === 0
      ? `It marks the address ${address}${section && ` in ${section}`}, and has no size`
      : `${counted(size, 'byte')} in ${section}, as the program starts and before relocation` +
        (values.length < size ? `; the first ${formatCount(values.length)} are shown` : '');
  return el(
    'div',
    'page',
    el('h1', 'command', name),
    el('p', 'faint', description),
    lines.length > 0 && el('pre', { 'aria-label': 'Bytes' }, lines.join('\n')),
  );
}

/**
 * @param {import('./code/types.js').Listing} listing
 * @param {import('../state.js').State} state
 * @param {string[]} notes
 */
function functionPanel(listing, state, notes) {
  if (listing.instructions.length === 0) {
    const text = `It marks the address ${listing.address}, and has no code`;
    return el('div', 'page', el('h1', 'command', listing.name), el('p', 'faint', text));
  }
  /** @type {(neighbour: import('./code/types.js').Neighbour) => import('./code/listing.js').Link} */
  const link = ({ name, address }) => ({ name, figures: '', action: () => go({ symbol: address, at: '' }) });
  const links = { Callers: listing.callers.map(link), Callees: listing.callees.map(link) };
  return listingPanel(listing, state, { notes, module: state.module, links });
}

/**
 * Of the symbols that share a name, the one at the selected address or else the first.
 * @param {{ functions: import('./code/types.js').Listing[], variables: Variable[], notes: string[] }} found
 * @param {import('../state.js').State} state
 */
function symbolPanel({ functions, variables, notes }, state) {
  const variable = variables.find(({ address }) => address === state.at);
  if (variable || functions.length === 0) return variablePanel(variable ?? variables[0]);
  const isSelected = (/** @type {import('./code/types.js').Listing} */ { address, instructions }) =>
    address === state.at || instructionAt(instructions, parseAddress(state.at) ?? -1n) >= 0;
  return functionPanel(functions.find(isSelected) ?? functions[0], state, notes);
}

/** @param {Contents} contents */
function filePanel({ file, notes }) {
  return el(
    'div',
    'page',
    el('h1', 'command', file.path),
    notes.map((note) => notice('info', note)),
    facts([
      ['architecture', file.architecture],
      ['build id', file.build_id],
      ['entry', file.entry],
      ['symbol table', file.has_symbol_table ? 'yes' : 'no'],
      ['debug info', file.has_debug_info ? file.debug_file || 'yes' : file.debug_hint || 'no'],
    ]),
    el('p', 'faint', 'Double-click a symbol, or press Enter, for its code or bytes.'),
  );
}

/**
 * @param {Symbol[]} rows
 * @param {string} section
 * @param {string} chosen a linkage name, or an address
 */
function symbolTable(rows, section, chosen) {
  /** @type {import('../widgets/table.js').Column<Symbol>[]} */
  const columns =
    section === 'imports'
      ? [
          textColumn('Library', '130px', (row) => row.library ?? '', 'faint'),
          textColumn('Version', '110px', (row) => row.version, 'faint'),
        ]
      : [
          numberColumn('Size', '64px', (row) => row.size ?? 0, formatCount),
          {
            ...textColumn('Address', '88px', (row) => row.address ?? '', 'name faint'),
            order: (row) => Number(row.address),
          },
        ];
  return new Table({
    label: 'Symbols',
    columns: [textColumn('Name', 'minmax(120px, 1fr)', (row) => row.name, 'name'), ...columns],
    rows,
    sort: section === 'imports' ? 'name' : 'address',
    key: (row) => `${row.linkage_name} ${row.address}`,
    isSelected: (row) => row.linkage_name === chosen || row.address === chosen,
    // An address alone would not do: symbols may share one, and a rebuild moves them.
    open: (row) => row.address && go({ symbol: row.linkage_name, at: row.address }),
  }).element;
}

/** @param {import('../context.js').FileContext} context */
export async function inspectView({ file, profile, state }) {
  const paths = [...new Set(profile?.modules.map(({ path }) => path).filter((path) => path.startsWith('/')))];
  if (profile && paths.length === 0) return placeholder('The trace names no ELF file.');
  const main = profile?.modules.find(({ path, isSystem }) => paths.includes(path) && !isSystem)?.path;
  const module = paths.includes(state.module) ? state.module : (main ?? paths[0] ?? '');
  const section = sections.find((name) => name === state.section) ?? 'code';
  const tools = el(
    'div',
    'view-tools',
    profile &&
      select(
        'Module',
        paths.map((path) => [path, path]),
        module,
        (path) => go({ module: path, symbol: '', at: '', build: '' }),
      ),
  );
  const view = el('div', 'view', tools);
  const detail = el('div', 'view');
  try {
    /** @type {{ version: string, isRebuilt: boolean }} */
    const { version: build, isRebuilt } = await (await request('binary', { file: file.name, module })).json();
    const changes = { build, ...(state.build && state.build !== build && withoutAddresses()) };
    if (JSON.stringify(currentState()) === JSON.stringify(state)) remember(changes);
    state = { ...state, ...changes };
    /** @type {Contents} */
    const contents = await fetchDocument('inspect', file, { module, build });
    const matches = matcher(state.search);
    tools.append(
      segments(
        'Symbols',
        sections.map((name) => [
          name,
          `${name[0].toUpperCase()}${name.slice(1)} ${formatCount(contents[name].length)}`,
        ]),
        section,
        (name) => go({ section: name, sort: '' }),
      ),
    );
    if (isRebuilt) {
      const text = 'This is the file as it is now, and not the build that was recorded. --binary names a copy of that.';
      view.append(notice('warning', text));
    }
    view.append(
      el(
        'div',
        'split inspect',
        symbolTable(
          contents[section].filter(({ name }) => matches(name)),
          section,
          state.symbol,
        ),
        detail,
      ),
    );
    fill(detail, filePanel(contents));
    if (!state.symbol) return view;
    fill(detail, symbolPanel(await fetchDocument('inspect', file, { module, build, name: state.symbol }), state));
  } catch (error) {
    (view.contains(detail) ? detail : view).prepend(failureNotice(error));
  }
  return view;
}
