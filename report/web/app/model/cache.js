// Keeping what has been computed.

/**
 * @template Key, Value
 * @param {Map<Key, Value>} known the one last used is last
 * @param {Key} key
 * @param {() => Value} compute
 * @param {number} [limit] on the number of values kept
 */
export function once(known, key, compute, limit = Infinity) {
  const value = known.has(key) ? /** @type {Value} */ (known.get(key)) : compute();
  known.delete(key);
  known.set(key, value);
  if (known.size > limit) known.delete([...known.keys()][0]);
  return value;
}
