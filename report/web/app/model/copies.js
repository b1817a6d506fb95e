// Where a function's code is. The other views know a function by its module and name, and that may cover several pieces
// of code: clones and cold parts that the compiler made, namesakes from other files, and copies inlined elsewhere.

import { baseName, formatAddress } from '../format.js';
import { once } from './cache.js';
import { noNode } from './paths.js';

/**
 * @typedef {import('./profile.js').Profile} Profile
 * @typedef {{ module: number, name: string }} Subject a function, as the other views know it
 */

/**
 * @typedef {object} Copy
 * @property {number} number that of the piece of code, as in `frames.function`
 * @property {string} holder the name of the function into which it is inlined, or empty if it stands alone
 * @property {Map<number, number>} frames those in the copy, each with the number of locations outside it
 * @property {number} self its selected cost, with that of what is inlined into it
 * @property {boolean} isSelected it is on some selected stack
 */

/**
 * The name of the function that holds a frame, as Labels::function() in report/model/labels.cc gives it.
 * @param {Profile} profile
 * @param {number} frame
 */
export function holderName({ frames, locations, modules, strings }, frame) {
  const last = frames.locations[frame + 1] - 1;
  const name = last >= frames.locations[frame] ? strings[locations.function[last]] : '';
  const file = baseName(modules[frames.module[frame]].path);
  return name || `${file && `${file}+`}${formatAddress(frames.start[frame] || frames.address[frame])}`;
}

/**
 * The selected cost of each frame itself, and of each stack with all that grows from it. An exact profile also has how
 * often each frame ran, and how often it branched, or -1.
 * @param {import('./analysis.js').Analysis} analysis
 * @param {number} event
 * @returns {{ self: Float64Array, runs: Float64Array, taken: Float64Array, ofStack: Float64Array }}
 */
export function frameCosts({ profile, paths, selection, known }, event = selection.event) {
  return once(known, `frames of ${event}`, () => {
    const { stacks, frames, instructions, events } = profile;
    const [self, runs, taken] = [0, 0, -1].map((value) => new Float64Array(frames.module.length).fill(value));
    const ofStack = profile.isFlat
      ? new Float64Array()
      : selection.sumByPlace(event, 1).map((cost, stack) => (paths.ofPlace[stack] === noNode ? 0 : cost));
    if (!profile.isExact) ofStack.forEach((cost, stack) => (self[stacks.frame[stack]] += cost));
    for (let stack = ofStack.length - 1; stack > 1; stack--) ofStack[stacks.parent[stack]] += ofStack[stack];
    instructions.frame.forEach((frame, i) => {
      if (!selection.hasThread[instructions.thread[i]] || (profile.isFlat && paths.ofPlace[frame] === noNode)) return;
      self[frame] += instructions.costs[i * events.length + event];
      runs[frame] += instructions.runs[i];
      if (instructions.taken[i] >= 0) taken[frame] = Math.max(0, taken[frame]) + instructions.taken[i];
    });
    return { self, runs, taken, ofStack };
  });
}

/**
 * How many of a frame's locations lie outside a function, or -1 if the frame is not in it.
 * @param {Profile} profile
 * @param {number} frame
 * @param {string} name
 */
function depthIn(profile, frame, name) {
  if (holderName(profile, frame) === name) return 0;
  const { frames, locations, strings } = profile;
  const last = frames.locations[frame + 1] - 1;
  for (let i = last - 1; profile.showsInlined && i >= frames.locations[frame]; i--) {
    if (strings[locations.function[i]] === name) return last - i;
  }
  return -1;
}

/**
 * @param {import('./analysis.js').Analysis} analysis
 * @param {Subject} subject
 * @returns {Copy[]} costliest first
 */
export function findCopies(analysis, { module, name }) {
  const { profile } = analysis;
  const { frames, stacks } = profile;
  const { self, runs, ofStack } = frameCosts(analysis);
  const isOnStack = new Uint8Array(self.length);
  ofStack.forEach((cost, stack) => (isOnStack[stacks.frame[stack]] |= Number(cost > 0)));
  /** @type {Map<number, Copy>} */
  const copies = new Map();
  for (let frame = 1; frame < self.length; frame++) {
    const depth = frames.module[frame] === module ? depthIn(profile, frame, name) : -1;
    if (depth < 0) continue;
    const number = frames.function[frame];
    const holder = depth > 0 ? holderName(profile, frame) : '';
    const copy = once(copies, number, () => ({ number, holder, frames: new Map(), self: 0, isSelected: false }));
    copy.frames.set(frame, depth);
    copy.self += self[frame];
    copy.isSelected ||= isOnStack[frame] + runs[frame] > 0;
  }
  return [...copies.values()].sort((a, b) => b.self - a.self);
}
