// All the copies of a function as one listing: their instructions one after another, and each source line once.

import { baseName } from '../../format.js';
import { once } from '../../model/cache.js';
import { shortName } from '../../model/names.js';
import { linesOf } from './assembly.js';
import { addCosts } from './costs.js';
import { instructionAt, lineKey } from './types.js';

/**
 * @typedef {import('./types.js').Instruction} Instruction
 * @typedef {import('./types.js').Listing} Listing
 * @typedef {import('./types.js').Source} Source
 * @typedef {import('../../model/copies.js').Copy & { listing: Listing }} Part
 */

const contextLines = 2;

/**
 * What tells a copy from the others: what it is inlined into, the compiler's suffix such as ".cold", or its file.
 * @param {Part} part
 */
export function copyName({ holder, listing }) {
  const suffix = /\.(cold|part|isra|constprop|lto_priv|llvm|localalias)\b.*/.exec(listing.linkage_name)?.[0];
  return holder ? shortName(holder) : (suffix ?? (baseName(listing.sources[0]?.path ?? '') || listing.address));
}

/**
 * Copies a part's instructions. Those of an inlined copy lose the places of the function around it.
 * @param {Part} part
 * @param {string} name
 * @param {import('../../model/profile.js').Profile} profile
 * @param {Map<number, Instruction>} instructionOf gains the part's frames
 */
function instructionsOf({ holder, frames, listing }, name, profile, instructionOf) {
  const depths = listing.instructions.map((each) =>
    holder ? each.frames.toReversed().findIndex((place) => place.function === name) : 0,
  );
  const instructions = listing.instructions.map((instruction) => ({ ...instruction }));
  for (const [frame, depth] of frames) {
    const index = instructionAt(instructions, profile.frames.address[frame]);
    if (index < 0) continue;
    instructionOf.set(frame, instructions[index]);
    // Another release may have made the trace, and spelt the name in another way.
    depths[index] = depth;
  }
  instructions.forEach((instruction, i) => {
    if (depths[i] < 0) instruction.isForeign = true;
    else instruction.frames = instruction.frames.slice(0, instruction.frames.length - depths[i]);
  });
  return instructions;
}

/**
 * The lines of the function itself, and those among and around them. Its own files come first.
 * @param {Part[]} parts
 * @param {Instruction[]} instructions
 * @returns {Source[]}
 */
function joinedSources(parts, instructions) {
  const own = instructions.filter(({ isForeign }) => !isForeign);
  const withCode = new Set(own.flatMap(linesOf));
  const ownFiles = new Set(own.map(({ frames }) => frames.at(-1)?.file));
  /** @type {Map<string, { source: Source, lines: Map<number, import('./types.js').Line> }>} */
  const byPath = new Map();
  for (const source of parts.flatMap(({ listing }) => listing.sources)) {
    const { lines } = byPath.get(source.path) ?? once(byPath, source.path, () => ({ source, lines: new Map() }));
    for (const line of source.lines) {
      lines.set(line.line, { ...line, has_code: withCode.has(lineKey(source.path, line.line)) });
    }
  }
  const sources = [...byPath.values()].map(({ source, lines }) => {
    const all = [...lines.values()].sort((a, b) => a.line - b.line);
    const coded = all.filter((line) => line.has_code).map(({ line }) => line);
    const [first, last] = [coded[0] - contextLines, coded[coded.length - 1] + contextLines];
    return { ...source, lines: all.filter(({ line }) => line >= first && line <= last) };
  });
  return sources
    .filter(({ lines }) => lines.length > 0)
    .sort((a, b) => Number(ownFiles.has(b.path)) - Number(ownFiles.has(a.path)));
}

/**
 * @param {Part[]} parts costliest first
 * @param {string} name
 * @param {import('../../model/analysis.js').Analysis} analysis
 * @param {Listing['beside']} beside
 * @returns {{ listing: Listing, hottest: Map<Part, string> }} and the address of each part's costliest instruction
 */
export function joinedListing(parts, name, analysis, beside) {
  /** @type {Map<number, Instruction>} */
  const instructionOf = new Map();
  const byAddress = parts.toSorted((a, b) => Number(BigInt(a.listing.address) - BigInt(b.listing.address)));
  const pieces = byAddress.map((part) => instructionsOf(part, name, analysis.profile, instructionOf));
  byAddress.forEach((part, i) => {
    if (part.holder) pieces[i][0].heading = `Inlined in ${copyName(part)}, whose other code is dimmed`;
    else if (parts.length > 1) pieces[i][0].heading = `${shortName(name)} ${copyName(part)}`;
  });
  const instructions = pieces.flat();
  const size = instructions.reduce((sum, { bytes, isForeign }) => sum + (isForeign ? 0 : bytes.length / 2), 0);
  const sources = joinedSources(parts, instructions);
  const listing = { ...parts[0].listing, name, size, instructions, sources, beside };
  addCosts(listing, instructionOf, analysis);
  /** @type {(a: Instruction, b: Instruction) => Instruction} */
  const hotter = (a, b) => ((b.self ?? -1) > (a.self ?? -1) ? b : a);
  return { listing, hottest: new Map(byAddress.map((part, i) => [part, pieces[i].reduce(hotter).address])) };
}
