// Puts the selected costs on the instructions and lines of a listing, by the rules of report/annotate/attribution.cc.

import { frameCosts } from '../../model/copies.js';
import { Paths } from '../../model/paths.js';
import { lineKey } from './types.js';

/**
 * @typedef {import('../../model/analysis.js').Analysis} Analysis
 * @typedef {import('./types.js').Costed} Costed
 * @typedef {import('./types.js').Instruction} Instruction
 * @typedef {Map<number, Costed[]>} Charges for each frame, its instruction and the lines of that
 */

const hotShare = 0.01;

/** @type {WeakMap<import('../../model/profile.js').Profile, Paths>} */
const stackTrees = new WeakMap();

/**
 * The stacks of an exact profile are made of functions, so there the calls tell the sites. A row is charged for a
 * callee only if it holds every call to it.
 * @param {Analysis} analysis
 * @param {Charges} charges
 * @returns {(site: number, callee: number) => Costed[] | undefined} the rows that a call is charged to, by its frames
 */
function callCharges({ profile: { isExact, calls, frames }, selection }, charges) {
  if (!isExact) return (site) => charges.get(site);
  /** @type {(site: number, callee: number) => string} */
  const keyOf = (site, callee) => `${frames.function[site]} ${frames.function[callee]}`;
  /** @type {Map<string, Costed[]>} */
  const byPair = new Map();
  calls.site.forEach((site, i) => {
    const rows = charges.get(site);
    if (!rows || !selection.hasThread[calls.thread[i]]) return;
    const key = keyOf(site, calls.callee[i]);
    byPair.set(key, byPair.get(key)?.filter((row) => rows.includes(row)) ?? rows);
  });
  return (site, callee) => (charges.has(site) ? byPair.get(keyOf(site, callee)) : undefined);
}

/**
 * In a depth-first walk, the stacks that grow from one come right after it. So recursion counts once.
 * @param {Analysis} analysis
 * @param {Charges} charges
 */
function addCalledCosts(analysis, charges) {
  const { profile } = analysis;
  const { parent, frame } = profile.stacks;
  const tree = stackTrees.get(profile) ?? new Paths(parent, frame, new Int32Array());
  stackTrees.set(profile, tree);
  const { order, extent } = tree.layout;
  const { ofStack } = frameCosts(analysis);
  const chargedFor = callCharges(analysis, charges);
  /** @type {Map<Costed, number>} */
  const coveredUntil = new Map();
  order.forEach((stack, position) => {
    for (const row of (ofStack[stack] > 0 && chargedFor(frame[parent[stack]], frame[stack])) || []) {
      if (position < (coveredUntil.get(row) ?? 0)) continue;
      coveredUntil.set(row, position + extent[stack]);
      row.called = (row.called ?? 0) + ofStack[stack];
    }
  });
}

/**
 * An interrupt waits for a slow instruction to retire, and so lands on the next.
 * @param {Instruction[]} instructions
 * @param {boolean} isSampled
 */
function markHot(instructions, isSampled) {
  const least = hotShare * instructions.reduce((sum, { self = 0 }) => sum + self, 0);
  const isHot = instructions.map(({ self = 0 }) => self > 0 && self >= least);
  instructions.forEach((instruction, i) => (instruction.hot = isHot[i] || (isSampled && isHot[i + 1] === true)));
}

/**
 * An inlined instruction counts for its own line and for that of each call that it was inlined at. Where a function is
 * inlined into itself, only the innermost has it as its own.
 * @param {import('./types.js').Listing} listing with no costs yet
 * @param {Map<number, Instruction>} instructionOf for each frame
 * @param {Analysis} analysis
 */
export function addCosts({ instructions, sources, beside = [] }, instructionOf, analysis) {
  const { isExact, isFlat } = analysis.profile;
  const { self, runs, taken } = frameCosts(analysis);
  const others = beside.map((event) => frameCosts(analysis, analysis.profile.events.indexOf(event)).self);
  const lines = new Map(sources.flatMap(({ path, lines: all }) => all.map((each) => [lineKey(path, each.line), each])));
  /** @type {(instruction: Instruction, places: Instruction['frames']) => Costed[]} */
  const rowsOf = (instruction, places) => [
    instruction,
    ...new Set(places.flatMap(({ file, line }) => lines.get(lineKey(file, line)) ?? [])),
  ];
  /** @type {Charges} */
  const charges = new Map();
  if (isExact) for (const instruction of instructions) instruction.executions = 0;
  for (const [frame, instruction] of instructionOf) {
    const { frames } = instruction;
    const innermost = frames.filter((place, i) => frames.findIndex((each) => each.function === place.function) === i);
    charges.set(frame, rowsOf(instruction, frames));
    for (const row of rowsOf(instruction, innermost)) {
      row.self = (row.self ?? 0) + self[frame];
      row.beside = others.map((costs, i) => (row.beside?.[i] ?? 0) + costs[frame]);
    }
    if (isExact) instruction.executions = (instruction.executions ?? 0) + runs[frame];
    if (taken[frame] >= 0) instruction.taken = (instruction.taken ?? 0) + taken[frame];
  }
  if (!isFlat) addCalledCosts(analysis, charges);
  markHot(instructions, analysis.event.sampled);
}
