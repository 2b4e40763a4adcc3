// Resolves a query to a word by the same rules as the Python KeyResolver, and finds suggestions
// by approximate matching.

// `pageData.normalizers` names those that this model uses. Each gets the previous one's output.
const NORMALIZERS = {
  composeUnicode: (text) => text.normalize("NFC"),
  stripVariationSelectors: (text) => text.replace(/[\ufe0e\ufe0f]/g, ""),
  foldCompatibilityForms: (text) =>
    text
      .normalize("NFKC")
      .replace(/[\u00ad\u200e\u200f\u2060\u{e0100}-\u{e01ef}]/gu, "")
      .replaceAll("’", "'")
      .replace(/[‧・]/g, "·")
      .replaceAll("\u0e4d\u0e32", "\u0e33")
      .replaceAll("\u0ecd\u0eb2", "\u0eb3"),
  joinWithUnderscores: (text) => text.replace(/\s+/g, "_"),
  convertToLowercase: (text) => text.toLowerCase(),
  replaceUnderscores: (text) => text.replaceAll("_", " "),
};
const rowBySpelling = new Map([...words.map((word, row) => [word, row]), ...pageData.aliases]);

// Folding removes differences of case, character width and spacing.
const foldText = (text) => NORMALIZERS.foldCompatibilityForms(text).toLowerCase().replace(/[\s_]+/g, " ").trim();
const foldedSpellings = [...rowBySpelling].map(([spelling, row]) => [foldText(spelling), row]);
const foldedTitles = titles.map(foldText);

const filterSpellingRows = (predicate) => foldedSpellings.filter(([spelling]) => predicate(spelling)).map(([, row]) => row);
const filterTitleRows = (predicate) => [...foldedTitles.keys()].filter((row) => predicate(foldedTitles[row]));

// Returns the row whose key or unique title matches `query`, or NO_ROW.
function findRow(query) {
  const variants = [query, query.trim()];
  for (const name of pageData.normalizers) variants.push(NORMALIZERS[name](variants.at(-1)));
  const spelling = variants.find((variant) => rowBySpelling.has(variant));
  if (spelling !== undefined) return rowBySpelling.get(spelling);
  const titleRows = findRowsByTitle(query);
  return titleRows.length === 1 ? titleRows[0] : NO_ROW;
}

function findRowsByTitle(query) {
  const foldedQuery = foldText(query);
  return filterTitleRows((title) => title && title === foldedQuery);
}

// Returns rows, best first: folded matches, prefix matches, spelling corrections, substring matches.
// Rows whose title equals `query` are all returned, even if they exceed `maxCount`.
function findSuggestions(query, maxCount) {
  const foldedQuery = foldText(query);
  if (!foldedQuery) return [];
  const queryWords = foldedQuery.split(" "); // They match a title in any order.
  const titleRows = findRowsByTitle(query);
  const rows = new Set([
    ...titleRows,
    ...filterSpellingRows((spelling) => spelling === foldedQuery),
    ...filterSpellingRows((spelling) => spelling.startsWith(foldedQuery)),
    ...filterTitleRows((title) => title.startsWith(foldedQuery)),
    ...filterTitleRows((title) => queryWords.every((word) => title.includes(word))),
    ...(findRow(query) === NO_ROW ? findSpellingCorrections(foldedQuery).slice(0, maxCount / 2) : []),
    ...filterSpellingRows((spelling) => spelling.includes(foldedQuery)),
  ]);
  return [...rows].slice(0, Math.max(maxCount, titleRows.length));
}

// Returns the rows within a small edit distance of `foldedQuery`, by distance and then by row.
function findSpellingCorrections(foldedQuery) {
  const maxDistance = foldedQuery.length > 5 ? 2 : foldedQuery.length > 1 ? 1 : 0;
  return foldedSpellings
    .filter(([spelling]) => spelling.length > 1 && Math.abs(spelling.length - foldedQuery.length) <= maxDistance)
    .map(([spelling, row]) => ({ row, distance: computeEditDistance(spelling, foldedQuery, maxDistance) }))
    .filter(({ distance }) => distance <= maxDistance)
    .sort((first, second) => first.distance - second.distance || first.row - second.row)
    .map(({ row }) => row);
}

// Counts the insertions, deletions, substitutions and transpositions that turn `a` into `b`.
// If the distance exceeds `maxDistance`, the result is only some number above `maxDistance`.
function computeEditDistance(a, b, maxDistance) {
  let prefixLength = 0;
  while (prefixLength < a.length && a[prefixLength] === b[prefixLength]) prefixLength++;
  if (prefixLength === a.length || prefixLength === b.length) return Math.abs(a.length - b.length);
  if (!maxDistance) return 1;
  const tryEdit = (skipA, skipB) =>
    1 + computeEditDistance(a.slice(prefixLength + skipA), b.slice(prefixLength + skipB), maxDistance - 1);
  const isTransposition = a[prefixLength] === b[prefixLength + 1] && a[prefixLength + 1] === b[prefixLength];
  return Math.min(tryEdit(1, 0), tryEdit(0, 1), tryEdit(1, 1), isTransposition ? tryEdit(2, 2) : Infinity);
}

// Returns a query that resolves to `row`: its title if that is unambiguous, and otherwise its key.
const getQueryForRow = (row) => (findRow(getCaption(row)) === row ? getCaption(row) : words[row]);
