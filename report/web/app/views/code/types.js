// The listings of `tally annotate` and `tally inspect`, as docs/schemas/annotate.schema.json has them. Costs have a
// value for each event, and are absent where there is no trace.

/**
 * @typedef {{ self?: number[], called?: number[] }} Costed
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
 */

/**
 * @typedef {InstructionParts & Costed} Instruction
 * @typedef {{ line: number, text?: string, has_code: boolean } & Costed} Line
 * @typedef {{ path: string, found: string | null, newer_than_binary: boolean, lines: Line[] }} Source
 * @typedef {{ name: string, module: string, address: string, costs?: number[], calls?: number }} Neighbour
 */

/**
 * @typedef {object} Listing
 * @property {string} name
 * @property {string} module
 * @property {string} address
 * @property {number} size
 * @property {boolean} disassembled
 * @property {number[]} [self]
 * @property {number[]} [total]
 * @property {Instruction[]} instructions in the order of their addresses
 * @property {Source[]} sources
 * @property {Neighbour[]} callers
 * @property {Neighbour[]} callees
 * @property {string[]} [notes] in an exported page
 */

/**
 * How to show the costs of a listing.
 * @typedef {{ event: number, format: (weight: number) => string }} Heat
 */

/**
 * @param {string} file
 * @param {number} line
 */
export function lineKey(file, line) {
  return `${line}:${file}`;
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
