// An ELF file by itself, as `tally inspect` shows it: its symbols, and the code or bytes of one.

import { failureNotice, fetchDocument } from '../backend.js';
import { el, facts, fill, notice, placeholder, segments, select } from '../dom.js';
import { formatCount } from '../format.js';
import { matcher } from '../model/search.js';
import { go } from '../state.js';
import { Table, numberColumn, textColumn } from '../widgets/table.js';
import { listingPanel } from './code/listing.js';

/**
 * @typedef {{ name: string, address?: string, size?: number, section?: string, library?: string,
 *   version: string }} Symbol
 * @typedef {{ name: string, address: string, size: number, section: string, bytes: string }} Variable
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
function variablePanel({ name, address, size, section, bytes }) {
  const values = bytes.match(/../g) ?? [];
  const lines = [];
  for (let offset = 0; offset < values.length; offset += bytesPerLine) {
    const part = values.slice(offset, offset + bytesPerLine);
    const text = String.fromCharCode(...part.map((value) => parseInt(value, 16))).replace(/[^ -~]/g, '.');
    lines.push(
      `0x${(BigInt(address) + BigInt(offset)).toString(16)}  ${part.join(' ').padEnd(3 * bytesPerLine)} ${text}`,
    );
  }
  return el(
    'div',
    'page',
    el('h1', 'command', name),
    el(
      'p',
      'faint',
      `${formatCount(size)} bytes in ${section}, as the program starts and before relocation`,
      values.length < size && `; the first ${formatCount(values.length)} are shown`,
    ),
    el('pre', { 'aria-label': 'Bytes' }, lines.join('\n')),
  );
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
 * @param {string} chosen an address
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
          numberColumn('Size', '72px', (row) => row.size ?? 0, formatCount),
          {
            ...textColumn('Address', '100px', (row) => row.address ?? '', 'name faint'),
            order: (row) => Number(row.address),
          },
        ];
  return new Table({
    label: 'Symbols',
    columns: [textColumn('Name', 'minmax(120px, 1fr)', (row) => row.name, 'name'), ...columns],
    rows,
    sort: section === 'imports' ? 'name' : 'address',
    isSelected: (row) => row.address === chosen,
    open: (row) => row.address && go({ symbol: row.address, at: '' }),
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
        (path) => go({ module: path, symbol: '', at: '' }),
      ),
  );
  const view = el('div', 'view', tools);
  const detail = el('div', 'view');
  try {
    /** @type {Contents} */
    const contents = await fetchDocument('inspect', file, { module });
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
    if (profile)
      tools.append(el('span', 'hint', 'The file as it is now, which may have been rebuilt since the recording.'));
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
    /** @type {{ functions: import('./code/types.js').Listing[], variables: Variable[], notes: string[] }} */
    const { functions, variables, notes } = await fetchDocument('inspect', file, { module, name: state.symbol });
    fill(
      detail,
      functions.length > 0 ? listingPanel(functions[0], state, { notes, module }) : variables.map(variablePanel),
    );
  } catch (error) {
    (view.contains(detail) ? detail : view).prepend(failureNotice(error));
  }
  return view;
}
