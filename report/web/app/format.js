// Numbers as text.

/** @param {number | bigint} value an integer */
export function formatCount(value) {
  return String(BigInt(value)).replace(/\B(?=(\d{3})+$)/g, ',');
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function formatPercent(part, whole) {
  const percent = whole > 0 ? (100 * part) / whole : 0;
  return percent > 0 && percent < 0.005 ? '<0.01%' : `${percent.toFixed(2)}%`;
}

/**
 * @param {number} nanoseconds
 * @param {number} [digits] after the point
 */
export function formatTime(nanoseconds, digits = 2) {
  for (const [size, unit] of /** @type {const} */ ([
    [1e9, 's'],
    [1e6, 'ms'],
    [1e3, 'µs'],
  ])) {
    if (Math.abs(nanoseconds) >= size) return `${(nanoseconds / size).toFixed(digits)} ${unit}`;
  }
  return `${Math.round(nanoseconds)} ns`;
}

/** @param {bigint} address */
export function formatAddress(address) {
  return `0x${address.toString(16)}`;
}

/** @param {number} bytes */
export function formatSize(bytes) {
  for (const [size, unit] of /** @type {const} */ ([
    [1e9, 'GB'],
    [1e6, 'MB'],
    [1e3, 'kB'],
  ])) {
    if (bytes >= size) return `${(bytes / size).toFixed(1)} ${unit}`;
  }
  return `${bytes} B`;
}

/** @param {number} seconds since 1970 */
export function formatDate(seconds) {
  return new Date(seconds * 1000).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'medium' });
}

/**
 * "1 thread", "2 threads".
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;
}

/** @param {string} path */
export function baseName(path) {
  return path.slice(path.lastIndexOf('/') + 1);
}
