// The costs of a listing for some threads or a range of time. The server's are those of the whole trace.

import { spellModule } from '../../model/profile.js';
import { instructionAt, lineKey } from './types.js';

/** @typedef {import('./types.js').Listing} Listing */

/**
 * @param {Listing} listing
 * @param {import('../../model/analysis.js').Analysis} analysis of a trace of samples
 * @returns {Listing} with costs for the selected event alone, at index 0
 */
export function withSelectedCosts(listing, { profile, selection }) {
  const module = spellModule(profile, listing.module);
  const { frames, stacks, modules } = profile;
  const blank = () => ({ self: [0], called: [0] });
  const instructions = listing.instructions.map((instruction) => ({ ...instruction, ...blank() }));
  const sources = listing.sources.map((source) => ({
    ...source,
    lines: source.lines.map((line) => ({ ...line, ...blank() })),
  }));
  const lines = new Map(
    sources.flatMap((source) => source.lines.map((line) => [lineKey(source.path, line.line), line])),
  );
  const whole = blank();
  // What a frame's cost is charged to: the function, its instruction, and each line of that.
  const charged = Array.from(frames.module, (index, frame) => {
    const instruction =
      modules[index].path === module && instructions[instructionAt(instructions, frames.address[frame])];
    if (!instruction) return undefined;
    return new Set([
      whole,
      instruction,
      ...instruction.frames.flatMap(({ file, line }) => lines.get(lineKey(file, line)) ?? []),
    ]);
  });

  selection.sumByPlace(selection.event, 1).forEach((weight, leaf) => {
    if (weight === 0) return;
    /** @type {Set<ReturnType<blank>> | undefined} */
    let counted;
    for (let stack = leaf; stack > 1; stack = stacks.parent[stack]) {
      for (const each of charged[stacks.frame[stack]] ?? []) {
        counted ??= new Set();
        if (!counted.has(each)) each[stack === leaf ? 'self' : 'called'][0] += weight;
        counted.add(each);
      }
    }
  });
  /** @type {(neighbour: import('./types.js').Neighbour) => import('./types.js').Neighbour} */
  const bare = (neighbour) => ({ ...neighbour, costs: undefined });
  return {
    ...listing,
    instructions,
    sources,
    self: whole.self,
    total: [whole.self[0] + whole.called[0]],
    callers: listing.callers.map(bare),
    callees: listing.callees.map(bare),
  };
}
