// The instructions of a function.

import { el } from '../../dom.js';
import { formatCount } from '../../format.js';
import { shortName } from '../../model/names.js';
import { branchArrows } from './arrows.js';
import { heatColumns } from './heat.js';
import { codePane, headingRow } from './pane.js';
import { instructionAt, lineKey, parseAddress } from './types.js';

/** @typedef {import('./types.js').Instruction} Instruction */

/** @param {Instruction} instruction */
export function linesOf({ frames }) {
  return frames.map(({ file, line }) => lineKey(file, line));
}

/**
 * The line whose own instructions cost the most. It may have many, none of which is the costliest.
 * @param {Instruction[]} instructions
 */
function hottestLine(instructions) {
  const costs = new Map([['', 0]]);
  for (const { frames, self } of instructions) {
    if (!self) continue;
    const key = frames[0]?.line ? lineKey(frames[0].file, frames[0].line) : '';
    costs.set(key, (costs.get(key) ?? 0) + self);
  }
  return [...costs].reduce((a, b) => (b[1] > a[1] ? b : a))[0];
}

/**
 * @param {Instruction} instruction
 * @param {boolean} staysInside its target is in the same function, whose name it need not repeat
 */
function instructionText({ mnemonic, operands, target, symbol = '', hints, hot, kind }, staysInside) {
  symbol = shortName(staysInside ? symbol.replace(/^.*(?=\+0x)/, '') : symbol);
  return el(
    'div',
    'text',
    el('span', kind === 'other' ? '' : 'keyword', `${mnemonic.padEnd(7)} `),
    target
      ? el('span', { class: 'link', role: 'link' }, operands, symbol && ` <${symbol}>`)
      : [operands, symbol && el('span', 'comment', `  # ${symbol}`)],
    hot !== false && hints.map(({ id, text }) => el('span', { class: 'tag advice', title: text }, id)),
  );
}

/**
 * @param {import('./types.js').Listing} listing
 * @param {import('./types.js').Heat | undefined} heat
 * @param {(instruction: Instruction) => void} choose
 * @param {(instruction: Instruction, isInside: boolean) => void} follow
 */
export function assemblyPane({ instructions, beside }, heat, choose, follow) {
  /** @type {(Instruction | undefined)[]} the heading of a copy has a row with no instruction */
  const items = instructions.flatMap((instruction) => (instruction.heading ? [undefined, instruction] : [instruction]));
  const rowOf = new Map(items.map((item, row) => [item, row]));
  const rowAt = (/** @type {number} */ index) => (index < 0 ? -1 : (rowOf.get(instructions[index]) ?? -1));
  const targets = items.map((item) => (item?.target ? rowAt(instructionAt(instructions, BigInt(item.target))) : -1));
  const arrows = branchArrows(targets.map((target, row) => (items[row]?.kind === 'call' ? -1 : target)));
  let copies = 0;
  const copyOf = items.map((item) => (item ? copies : ++copies));
  const columns = heatColumns(instructions, heat, beside);
  const hasTaken = instructions.some(({ taken }) => taken !== undefined);
  const addressWidth = `${Math.max(7, instructions.at(-1)?.address.length ?? 0) * 7.5 + 20}px`;
  let line = '';

  /** @param {Instruction} instruction */
  const relation = (instruction) => {
    const selected = items[rows.selected];
    if (selected?.depends_on.includes(instruction.address)) return 'feeds';
    if (selected && instruction.depends_on.includes(selected.address)) return 'uses';
    return line && linesOf(instruction).includes(line) ? 'related' : '';
  };
  /** @param {number} index */
  const select = (index) => {
    line = '';
    rows.select(index);
    rows.draw();
    if (items[index]) choose(items[index]);
  };
  const rows = codePane({
    label: 'Assembly',
    widths: [...columns.widths, ...(hasTaken ? ['96px'] : []), addressWidth, arrows.width, 'minmax(max-content, 1fr)'],
    titles: [
      ...columns.titles,
      ...(hasTaken ? [el('div', 'number', 'Taken')] : []),
      el('div', 'number', 'Address'),
      el('div'),
      el('div', {}, 'Instruction'),
    ],
    count: items.length,
    row: (index) => {
      const instruction = items[index];
      if (!instruction) return headingRow(items[index + 1]?.heading ?? '');
      const { kind, taken, address, isForeign } = instruction;
      return el(
        'div',
        { class: `row ${relation(instruction)} ${isForeign ? 'foreign' : ''}`, role: 'row' },
        columns.cells(instruction),
        hasTaken && el('div', 'number', kind === 'branch' && taken !== undefined && formatCount(taken)),
        el('div', 'number faint', address),
        arrows.cell(index, rows.selected),
        instructionText(instruction, copyOf[targets[index]] === copyOf[index]),
      );
    },
    select,
    open: (index) => items[index]?.target && follow(items[index], targets[index] >= 0),
  });

  /**
   * @param {string} key a line
   * @returns {number} the index of its costliest instruction, or -1
   */
  const hottestOf = (key) =>
    instructions.reduce((best, each, index) => {
      const isHotter = best < 0 || (each.self ?? 0) > (instructions[best].self ?? 0);
      return isHotter && linesOf(each).includes(key) ? index : best;
    }, -1);
  return {
    element: rows.element,
    /** @param {string} at the address or the line to start at; by default the hottest line */
    start(at) {
      const address = parseAddress(at);
      const wanted =
        address === undefined ? hottestOf(at || hottestLine(instructions)) : instructionAt(instructions, address);
      rows.selected = rowAt(wanted >= 0 ? wanted : Math.max(0, columns.hottest));
      return items[rows.selected];
    },
    /** @param {string} key */
    showLine(key) {
      line = key;
      rows.selected = -1;
      rows.reveal(rowAt(hottestOf(key)), true);
      rows.draw();
    },
  };
}
