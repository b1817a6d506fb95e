// The switch that the tree and the flame graph share.

import { segments } from '../dom.js';
import { go } from '../state.js';

/** @param {import('../state.js').State} state */
export function directionSwitch({ invert }) {
  return segments(
    'Direction',
    [
      ['', 'Top down'],
      ['1', 'Inverted'],
    ],
    invert && '1',
    (value) => go({ invert: value, zoom: '' }),
  );
}
