// Controls the three input fields of the analogy, and its list of answers.
const MAX_ANSWERS = 5;
const analogyInputs = [...getElement("analogy").querySelectorAll("input")];
const exampleRows = pageData.exampleAnalogy; // It is empty if the page does not support analogies.
const hasVector = (row) => row !== NO_ROW && row < mappedCount;

// Shows the answers, or else an error and suggestions for one invalid field: `editedInput` if it
// is invalid, and otherwise the first. During an IME composition it shows only suggestions.
function updateAnalogyResults(editedInput = null, isComposing = false) {
  const termRows = analogyInputs.map((input) => findRow(input.value));
  const invalidInputs = analogyInputs.filter((input, index) => input.value.trim() && !hasVector(termRows[index]));
  const invalidInput = isComposing || invalidInputs.includes(editedInput) ? editedInput : invalidInputs[0];
  const isComplete = !invalidInput && analogyInputs.every((input, index) => input.value && hasVector(termRows[index]));
  const query = invalidInput?.value.trim() ?? "";

  let status = "";
  if (invalidInput && !isComposing) {
    status = findRow(query) === NO_ROW ? describeLookupFailure(query) : formatText("tooRare", { query });
  } else if (isComplete && mappedCount < pageData.vocabularySize) {
    status = formatText("analogyScope");
  }
  getElement("analogy-status").textContent = status;
  getElement("example").hidden = isComplete || Boolean(invalidInput);

  const ranking = isComplete ? solveAnalogy(termRows, MAX_ANSWERS) : [];
  renderRanking(getElement("answers"), ranking, navigateToWord);
  setHighlights("answers", ranking.map(([row]) => row));
  const suggestedRows = findSuggestions(query, MAX_SUGGESTIONS).filter(hasVector);
  renderSuggestions(getElement("analogy-suggestions"), suggestedRows, (row) => {
    invalidInput.value = getQueryForRow(row);
    invalidInput.focus();
    handleAnalogyChange();
  });
}

function handleAnalogyChange(editedInput = null, isComposing = false) {
  updateAnalogyResults(editedInput, isComposing);
  getElement("analogy-results").scrollIntoView({ block: "nearest" });
  if (!isComposing) saveStateToUrl(editedInput);
}

getElement("analogy-section").hidden = !exampleRows.length;
if (exampleRows.length) {
  const [a, b, c] = exampleRows.map(getLabelText);
  getElement("example").textContent = formatText("example", { a, b, c });
  setClickListener(getElement("example"), () => {
    for (const [index, input] of analogyInputs.entries()) input.value = getQueryForRow(exampleRows[index]);
    handleAnalogyChange();
    getElement("answers").querySelector("button").focus();
  });
  for (const [index, input] of analogyInputs.entries()) {
    input.placeholder = getCaption(exampleRows[index]);
    addTypingListener(input, (isComposing) => handleAnalogyChange(input, isComposing));
  }
}
