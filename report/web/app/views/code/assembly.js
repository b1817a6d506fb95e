// The instructions of a function.

import { el } from '../../dom.js';
import { formatCount } from '../../format.js';
import { shortName } from '../../model/names.js';
import { branchArrows } from './arrows.js';
import { heatColumns } from './heat.js';
import { codePane } from './pane.js';
import { instructionAt, lineKey } from './types.js';

/** @typedef {import('./types.js').Instruction} Instruction */

/** @param {Instruction} instruction */
export function linesOf({ frames }) {
  return frames.map(({ file, line }) => lineKey(file, line));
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
export function assemblyPane({ instructions }, heat, choose, follow) {
  const targets = instructions.map(({ target }) => (target ? instructionAt(instructions, BigInt(target)) : -1));
  const arrows = branchArrows(targets.map((target, i) => (instructions[i].kind === 'call' ? -1 : target)));
  const columns = heatColumns(instructions, heat);
  const hasTaken = instructions.some(({ taken }) => taken !== undefined);
  const addressWidth = `${Math.max(8, instructions.at(-1)?.address.length ?? 0) * 7.5 + 20}px`;
  let line = '';

  /** @param {Instruction} instruction */
  const relation = (instruction) => {
    const selected = instructions[rows.selected];
    if (selected?.depends_on.includes(instruction.address)) return 'feeds';
    if (selected && instruction.depends_on.includes(selected.address)) return 'uses';
    return line && linesOf(instruction).includes(line) ? 'related' : '';
  };
  /** @param {number} index */
  const select = (index) => {
    line = '';
    rows.select(index);
    rows.draw();
    choose(instructions[index]);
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
    count: instructions.length,
    row: (index) => {
      const instruction = instructions[index];
      const { kind, taken, address } = instruction;
      return el(
        'div',
        { class: `row ${relation(instruction)}`, role: 'row' },
        columns.cells(instruction),
        hasTaken && el('div', 'number', kind === 'branch' && taken !== undefined && formatCount(taken)),
        el('div', 'number faint', address),
        arrows.cell(index, rows.selected),
        instructionText(instruction, targets[index] >= 0),
      );
    },
    select,
    open: (index) => instructions[index].target && follow(instructions[index], targets[index] >= 0),
  });
  return {
    element: rows.element,
    /** @param {string} address the instruction to start at; by default the hottest */
    start(address) {
      const wanted = /^0x[0-9a-f]+$/.test(address) ? instructionAt(instructions, BigInt(address)) : -1;
      rows.selected = wanted >= 0 ? wanted : Math.max(0, columns.hottest);
      return instructions.at(rows.selected);
    },
    /** @param {string} key */
    showLine(key) {
      line = key;
      rows.selected = -1;
      rows.reveal(
        instructions.findIndex((instruction) => linesOf(instruction).includes(key)),
        true,
      );
      rows.draw();
    },
  };
}
