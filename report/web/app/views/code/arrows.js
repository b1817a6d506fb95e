// The arrows beside the assembly, from each jump to its target.

import { el } from '../../dom.js';

const laneLimit = 8;
const laneWidth = 6;

/**
 * Short jumps take the lanes nearest the code. Those that find no free lane get no arrow.
 * @param {number[]} targets for each row, the row that it jumps to, or -1
 */
export function branchArrows(targets) {
  const jumps = targets
    .map((to, from) => ({ from, to, first: Math.min(from, to), last: Math.max(from, to) }))
    .filter(({ to }) => to >= 0)
    .sort((a, b) => a.last - a.first - (b.last - b.first));
  /** @type {Int32Array[]} for each lane and row, one more than the index of the jump that passes there */
  const lanes = [];
  jumps.forEach(({ first, last }, index) => {
    let lane = lanes.find((each) => each.subarray(first, last + 1).every((jump) => jump === 0));
    if (!lane && lanes.length < laneLimit) lanes.push((lane = new Int32Array(targets.length)));
    lane?.fill(index + 1, first, last + 1);
  });
  return {
    width: `${lanes.length * laneWidth + 10}px`,
    /**
     * @param {number} row
     * @param {number} selected the arrows from and to this row stand out
     */
    cell: (row, selected) =>
      el(
        'div',
        'arrows',
        lanes.map((lane, index) => {
          const jump = jumps[lane[row] - 1];
          if (!jump) return undefined;
          const classes = {
            top: row === jump.first,
            bottom: row === jump.last,
            head: row === jump.to,
            lit: selected === jump.from || selected === jump.to,
          };
          const part = el(
            'i',
            Object.entries(classes)
              .filter(([, applies]) => applies)
              .map(([name]) => name)
              .join(' '),
          );
          part.style.width = `${(index + 1) * laneWidth + 4}px`;
          return part;
        }),
      ),
  };
}
