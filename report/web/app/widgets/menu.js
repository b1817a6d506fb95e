// A menu that opens at the pointer, or under a button.

import { button, el } from '../dom.js';

/** @typedef {{ label: string, action: () => void } | 'separator'} MenuItem */

/**
 * @param {{ x: number, y: number }} point
 * @param {MenuItem[]} items
 * @param {string} [title]
 */
export function openMenu(point, items, title) {
  const opener = document.activeElement;
  const close = () => {
    if (opener instanceof HTMLElement) opener.focus({ preventScroll: true });
    menu.blur();
  };
  const menu = el(
    'div',
    { class: 'menu', role: 'menu', tabindex: -1 },
    title && el('div', 'menu-title', title),
    items.map((item) =>
      item === 'separator'
        ? el('hr')
        : button(
            item.label,
            () => {
              close();
              item.action();
            },
            { role: 'menuitem' },
          ),
    ),
  );
  menu.addEventListener('focusout', (event) => {
    if (!menu.contains(/** @type {Node | null} */ (event.relatedTarget))) setTimeout(() => menu.remove());
  });
  // Some browsers move the focus away from a menu, and not to its button, when that is pressed.
  menu.addEventListener('mousedown', (event) => event.preventDefault());
  menu.addEventListener('keydown', (event) => {
    const buttons = [...menu.querySelectorAll('button')];
    const index = buttons.findIndex((each) => each === document.activeElement);
    if (event.key === 'Escape') close();
    if (event.key === 'ArrowDown') buttons[(index + 1) % buttons.length].focus();
    if (event.key === 'ArrowUp') buttons.at(Math.max(index, 0) - 1)?.focus();
    event.stopPropagation();
  });
  document.body.append(menu);
  menu.style.left = `${Math.max(4, Math.min(point.x, innerWidth - menu.offsetWidth - 4))}px`;
  menu.style.top = `${Math.max(4, Math.min(point.y, innerHeight - menu.offsetHeight - 4))}px`;
  menu.focus();
}

/** @param {Element} element */
export function pointBelow(element) {
  const box = element.getBoundingClientRect();
  return { x: box.left, y: box.bottom + 2 };
}
