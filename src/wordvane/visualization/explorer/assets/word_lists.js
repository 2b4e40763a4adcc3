// Renders lists of clickable words. Words are inserted only as `textContent`, never as HTML.
const MAX_SUGGESTIONS = 8;

function createElement(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function createWordItem(row, cosine, onSelect) {
  const button = createElement("button");
  button.append(createElement("bdi", getCaption(row)));
  if (titles[row]) button.append(createElement("small", words[row], "key"));
  if (cosine !== undefined) button.append(createElement("span", cosine.toFixed(3), "cosine"));
  setClickListener(button, () => onSelect(row));
  const item = createElement("li");
  item.append(button);
  return item;
}

// `ranking` is a list of [row, cosine] pairs.
function renderRanking(list, ranking, onSelect) {
  list.replaceChildren(...ranking.map(([row, cosine]) => createWordItem(row, cosine, onSelect)));
}

function renderSuggestions(list, rows, onSelect) {
  list.replaceChildren(...rows.map((row) => createWordItem(row, undefined, onSelect)));
}
