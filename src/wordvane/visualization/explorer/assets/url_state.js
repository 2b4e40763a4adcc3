// Stores the selection and the analogy in the URL fragment: #word=socket&a=read&b=reading&c=write.

// In a notebook the page is an about:srcdoc frame, which shares the notebook's history.
const canUseHistory = location.protocol !== "about:";
// This is { input, text } if typing created the latest history entry, and otherwise null.
let lastEdit = null;

// Adds a history entry. If the user only appended or deleted characters at the end of
// `editedInput` since the latest entry, it replaces that entry instead.
function saveStateToUrl(editedInput = null) {
  const parameters = [["word", words[selectedRow]], ...analogyInputs.map((input) => [input.name, input.value])];
  const fragment = new URLSearchParams(parameters.filter(([, value]) => value)).toString();
  const text = editedInput?.value;
  const continuesEdit =
    lastEdit?.input === editedInput && (text.startsWith(lastEdit.text) || lastEdit.text.startsWith(text));
  const hasChanged = fragment !== location.hash.slice(1);
  if (canUseHistory && hasChanged) history[continuesEdit ? "replaceState" : "pushState"](null, "", `#${fragment}`);
  lastEdit = editedInput && (continuesEdit || hasChanged) ? { input: editedInput, text } : null;
}

function restoreStateFromUrl() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const query = parameters.get("word") ?? "";
  const row = query ? findRow(query) : NO_ROW;
  lastEdit = null;
  for (const input of analogyInputs) input.value = exampleRows.length ? (parameters.get(input.name) ?? "") : "";
  // The viewport is fitted to the last update: the selection if there is one, or else the answers.
  if (row !== NO_ROW) {
    updateAnalogyResults();
    selectWord(row);
    return;
  }
  searchInput.value = query;
  updateSearchResults();
  updateAnalogyResults();
  if (getElement("answers").children.length) getElement("analogy-results").scrollIntoView({ block: "nearest" });
}

addEventListener("popstate", restoreStateFromUrl);
restoreStateFromUrl();
