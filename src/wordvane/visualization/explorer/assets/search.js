// Controls the search field, its suggestions, and the list of the selected word's neighbours.
const searchInput = getElement("search");
let selectedRow = NO_ROW;

// Returns the message for a query that matches no word, or the title of several.
function describeLookupFailure(query) {
  const titleRows = findRowsByTitle(query);
  if (titleRows.length) {
    return formatText("ambiguousTitle", { query, keys: titleRows.map((row) => words[row]).join(", ") });
  }
  return formatText(words.length < pageData.vocabularySize ? "notFoundInSubset" : "notFound", { query });
}

// Lists and highlights the neighbours of `row`. NO_ROW clears the selection.
function setSelection(row, canKeepViewport = false) {
  selectedRow = row;
  const hasSelection = row !== NO_ROW;
  const ranking = hasSelection ? getNeighbours(row) : [];
  getElement("selection").hidden = !hasSelection;
  getElement("guide").hidden = hasSelection;
  getElement("subset-note").hidden = !hasSelection || Boolean(hasExactNeighbours[row]);
  getElement("selected").textContent = titles[row] ? `${titles[row]} (${words[row]})` : (words[row] ?? "");
  renderRanking(getElement("neighbours"), ranking, navigateToWord);
  const neighbourRows = ranking.map(([neighbourRow]) => neighbourRow);
  setHighlights("selection", hasSelection ? [row, ...neighbourRows] : [], canKeepViewport);
  getElement("hollow-dot-note").hidden = !highlights.selection.some(hasApproximatePosition);
}

// Shows the results for the search field's text. During an IME composition the text is
// incomplete, so it gets suggestions, but no selection and no error message.
function updateSearchResults(isComposing = false) {
  const query = searchInput.value.trim();
  const isComplete = query && !isComposing;
  const row = isComplete ? findRow(searchInput.value) : NO_ROW;
  const suggestedRows = findSuggestions(query, MAX_SUGGESTIONS).filter((otherRow) => otherRow !== row);
  renderSuggestions(getElement("suggestions"), suggestedRows, navigateToWord);
  // Users rarely type a document's whole key, so a partial match is not an error.
  const isPartialDocumentKey = pageData.keyKind === "documents" && suggestedRows.length > 0;
  const hasFailed = isComplete && row === NO_ROW && !isPartialDocumentKey;
  getElement("status").textContent = hasFailed ? describeLookupFailure(query) : "";
  setSelection(row);
}

// Selects `row`, and updates the search field to match.
function selectWord(row, canKeepViewport = false) {
  searchInput.value = row === NO_ROW ? "" : getQueryForRow(row);
  getElement("suggestions").replaceChildren();
  getElement("status").textContent = "";
  setSelection(row, canKeepViewport);
  (row === NO_ROW ? searchInput : getElement("selection")).scrollIntoView({ block: "nearest" });
}

// Selects `row`, and adds it to the browser's history.
function navigateToWord(row) {
  selectWord(row);
  // Selecting removes the pressed button, so the focus moves to the heading.
  getElement("selection").querySelector("h2").focus();
  saveStateToUrl();
}

addTypingListener(searchInput, (isComposing) => {
  updateSearchResults(isComposing);
  if (!isComposing) saveStateToUrl(searchInput);
});
searchInput.onkeydown = (event) => {
  if (event.key !== "Enter" || !shouldHandleKey(event)) return;
  event.preventDefault();
  if (selectedRow !== NO_ROW) navigateToWord(selectedRow);
  else getElement("suggestions").querySelector("button")?.focus();
};
canvas.addEventListener("pick", (event) => {
  selectWord(event.detail, true);
  saveStateToUrl();
});
