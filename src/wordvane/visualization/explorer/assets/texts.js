// Inserts the localized texts from texts.toml into the page.
const formatInteger = (number) => number.toLocaleString("en");
const DEFAULT_PLACEHOLDERS = {
  mappedCount: formatInteger(mappedCount),
  pageCount: formatInteger(words.length),
  vocabularySize: formatInteger(pageData.vocabularySize),
  within: mappedCount, // This is a command-line value, so it has no thousands separator.
};

// Returns the text called `name`, with each {placeholder} replaced by its value.
const formatText = (name, values = {}) =>
  pageData.texts[name].replace(/\{(\w+)\}/g, (_, placeholder) => values[placeholder] ?? DEFAULT_PLACEHOLDERS[placeholder]);

for (const element of document.querySelectorAll("[data-text]")) {
  element.textContent = formatText(element.dataset.text);
}
for (const element of document.querySelectorAll("[data-label]")) {
  element.setAttribute("aria-label", formatText(element.dataset.label));
}
