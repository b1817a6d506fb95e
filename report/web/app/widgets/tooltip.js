// The one tooltip, for what is drawn on a canvas.

import { el, fill } from '../dom.js';

const tooltip = el('div', { class: 'tooltip', role: 'tooltip', hidden: true });
document.body.append(tooltip);

/**
 * @param {{ x: number, y: number }} point
 * @param {...import('../dom.js').Child} content
 */
export function showTooltip(point, ...content) {
  fill(tooltip, content).hidden = false;
  const below = point.y + 18 + tooltip.offsetHeight < innerHeight;
  tooltip.style.left = `${Math.max(4, Math.min(point.x + 12, innerWidth - tooltip.offsetWidth - 8))}px`;
  tooltip.style.top = `${below ? point.y + 18 : point.y - tooltip.offsetHeight - 8}px`;
}

export function hideTooltip() {
  tooltip.hidden = true;
}
