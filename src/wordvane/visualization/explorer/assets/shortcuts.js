// Handles the keyboard shortcuts that apply to the whole page.

// Clears the analogy if it has the focus or the search field is empty, and otherwise the search.
function clearQuery(focusedElement) {
  const isInAnalogy = getElement("analogy-section").contains(focusedElement);
  if (isInAnalogy || !searchInput.value) {
    for (const input of analogyInputs) input.value = "";
    updateAnalogyResults();
  } else {
    selectWord(NO_ROW);
  }
  // If clearing removed or hid the focused element, the focus returns to an input field.
  if (!focusedElement.offsetParent && focusedElement !== document.body) {
    (isInAnalogy ? analogyInputs[0] : searchInput).focus();
  }
  saveStateToUrl();
}

// Focuses the next (`step` is 1) or previous (-1) visible button of the same focus group.
// Moving backwards also stops at input fields.
function moveFocus(focusedElement, step) {
  const selector = step > 0 ? "button" : "button, input";
  const targets = [...focusedElement.closest(".focus-group").querySelectorAll("*")].filter(
    (element) => element === focusedElement || (element.matches(selector) && element.offsetParent),
  );
  targets[targets.indexOf(focusedElement) + step]?.focus();
}

document.onkeydown = (event) => {
  const { key, target } = event;
  if (!shouldHandleKey(event)) return;
  if (key === "Escape") {
    clearQuery(target);
  } else if (key === "/" && !target.matches("input")) {
    event.preventDefault();
    searchInput.select();
    searchInput.focus();
  } else if (["ArrowDown", "ArrowUp"].includes(key) && target.closest(".focus-group")) {
    event.preventDefault();
    moveFocus(target, key === "ArrowDown" ? 1 : -1);
  }
};
