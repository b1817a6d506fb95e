// The listings of `tally annotate` and `tally inspect`, as docs/schemas/annotate.schema.json has them. The page
// works out the costs itself, for what is selected.

/**
 * @typedef {{ self?: number, called?: number, beside?: number[] }} Costed `beside` is the own cost in each other event
 * @typedef {{ function: string, file: string, line: number }} Place
 */

/**
 * @typedef {object} InstructionParts
 * @property {string} address
 * @property {string} bytes
 * @property {string} mnemonic
 * @property {string} operands
 * @property {string} kind
 * @property {string} [target]
 * @property {string} [symbol]
 * @property {Place[]} frames innermost first
 * @property {string[]} reads
 * @property {string[]} writes
 * @property {string[]} depends_on
 * @property {{ id: string, text: string }[]} hints
 * @property {number} [executions]
 * @property {number} [taken]
 * @property {boolean} [hot]
 * @property {boolean} [isForeign] it is code of the function into which the listed one is inlined
 * @property {string} [heading] names the copy of the function that begins with it
 */

/**
 * @typedef {InstructionParts & Costed} Instruction
 * @typedef {{ line: number, text?: string, has_code: boolean } & Costed} Line
 * @typedef {{ path: string, found: string | null, newer_than_binary: boolean, lines: Line[] }} Source
 * @typedef {{ name: string, module: string, address: string }} Neighbour
 */

/**
 * @typedef {object} Listing
 * @property {string} name
 * @property {string} linkage_name
 * @property {string} module
 * @property {string} address
 * @property {number} size
 * @property {boolean} disassembled
 * @property {Instruction[]} instructions in the order of their addresses
 * @property {Source[]} sources
 * @property {Neighbour[]} callers
 * @property {Neighbour[]} callees
 * @property {import('../../model/profile.js').EventInfo[]} [beside] the events that are shown beside the selected one
 * @property {string[]} [notes] of one that was asked for by its number
 */

/**
 * How to show the costs of a listing.
 * @typedef {(weight: number) => string} Heat
 */

/**
 * @param {string} file
 * @param {number} line
 */
export function lineKey(file, line) {
  return `${line}:${file}`;
}

/** @param {string} text */
export function parseAddress(text) {
  return /^0x[0-9a-f]+$/.test(text) ? BigInt(text) : undefined;
}

/**
 * The index of the instruction that holds an address, or -1.
 * @param {Instruction[]} instructions
 * @param {bigint} address
 */
export function instructionAt(instructions, address) {
  let [low, high] = [0, instructions.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (BigInt(instructions[middle].address) <= address) low = middle + 1;
    else high = middle;
  }
  const found = instructions[low - 1];
  return found && address < BigInt(found.address) + BigInt(found.bytes.length / 2 || 1) ? low - 1 : -1;
}
